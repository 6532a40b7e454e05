// Every array of a frame lies in `words`, and the vertex shaders fetch from it. Lighting is done as the camera sees it.

struct Table { start: u32, width: u32, rows: u32, unused: u32 }

struct Draw {
    view: mat4x4f,
    projection: mat4x4f,
    ambient: vec3f,
    two_sided: f32,
    pixels: vec4f,
    points: Table,
    colours: Table,
    extras: Table,
    indices: Table,
    transforms: Table,
    lights: Table,
}

@group(0) @binding(0) var<uniform> draw: Draw;
@group(0) @binding(1) var<storage> words: array<u32>;

// Row `k`, or the last there is. Missing entries are 0, but the fourth is 1.
fn row(table: Table, k: u32) -> vec4f {
    let at = table.start + table.width * min(k, max(table.rows, 1u) - 1u);
    let entries = bitcast<vec4f>(vec4u(words[at], words[at + 1u], words[at + 2u], words[at + 3u]));
    return select(vec4f(0.0, 0.0, 0.0, 1.0), entries, vec4u(0u, 1u, 2u, 3u) < vec4u(table.width));
}

fn lit(colour: vec4f, position: vec3f, normal: vec3f) -> vec4f {
    var light = draw.ambient;
    for (var k = 0u; k < draw.lights.rows; k += 2u) {
        let facing = dot(normal, normalize(row(draw.lights, k).xyz - position));
        light += row(draw.lights, k + 1u).rgb * max(facing, -facing * draw.two_sided);
    }
    return vec4f(colour.rgb * light, colour.a);
}

// Six vertices make a square from -1 to 1.
fn corner(vertex: u32) -> vec2f {
    let k = vertex % 6u;
    return 2.0 * vec2f(f32((0x16u >> k) & 1u), f32((0x34u >> k) & 1u)) - 1.0;
}

// Three make a triangle around the unit circle, which is half the work of a square.
fn around(vertex: u32) -> vec2f {
    let k = vertex % 3u;
    return vec2f(1.7321 * (f32(k) - 1.0), select(-1.0, 2.0001, k == 1u));
}

struct Surface {
    @builtin(position) clip: vec4f,
    @location(0) colour: vec4f,
    @location(1) position: vec3f,
    @location(2) normal: vec3f,
}

@vertex
fn mesh_vertex(@builtin(vertex_index) k: u32, @builtin(instance_index) instance: u32) -> Surface {
    let t = draw.transforms;
    let first = 4u * instance;
    let model = transpose(mat4x4f(row(t, first), row(t, first + 1u), row(t, first + 2u), row(t, first + 3u)));
    let m = draw.view * model;
    let position = m * row(draw.points, k);
    // Cofactors keep a normal square to its surface under any stretch.
    let turn = mat3x3f(cross(m[1].xyz, m[2].xyz), cross(m[2].xyz, m[0].xyz), cross(m[0].xyz, m[1].xyz));
    let normal = turn * row(draw.extras, k).xyz * sign(dot(turn[0], m[0].xyz));
    return Surface(draw.projection * position, row(draw.colours, k), position.xyz, unit(normal));
}

fn unit(v: vec3f) -> vec3f {
    return v * inverseSqrt(max(dot(v, v), 1e-36));
}

@fragment
fn mesh_fragment(in: Surface) -> @location(0) vec4f {
    return lit(in.colour, in.position, unit(in.normal));
}

struct Flat { @builtin(position) clip: vec4f, @location(0) colour: vec4f, @location(1) spot: vec2f }

@vertex
fn line_vertex(@builtin(vertex_index) vertex: u32) -> Flat {
    let spot = corner(vertex);
    let first = draw.indices.start + vertex / 6u * 2u;
    let ends = vec2u(words[first], words[first + 1u]);
    let a = draw.projection * draw.view * row(draw.points, ends.x);
    let b = draw.projection * draw.view * row(draw.points, ends.y);
    // The direction on screen, in a form that holds when an end is behind the camera.
    let along = unit(vec3f((b.xy * a.w - a.xy * b.w) * draw.pixels.xy, 0.0));
    let aside = vec2f(-along.y, along.x) * spot.y * row(draw.extras, 0u).x / draw.pixels.xy;
    let end = select(a, b, spot.x > 0.0);
    let colour = row(draw.colours, select(ends.x, ends.y, spot.x > 0.0));
    return Flat(end + vec4f(aside * end.w, 0.0, 0.0), colour, spot);
}

@fragment
fn line_fragment(in: Flat) -> @location(0) vec4f {
    return in.colour;
}

@vertex
fn disc_vertex(@builtin(vertex_index) vertex: u32) -> Flat {
    let k = vertex / 3u;
    let spot = around(vertex);
    let reach = 2.0 * row(draw.extras, k).x * draw.pixels.y / draw.pixels.xy;
    return Flat(draw.projection * row(draw.points, k) + vec4f(spot * reach, 0.0, 0.0), row(draw.colours, k), spot);
}

@fragment
fn disc_fragment(in: Flat) -> @location(0) vec4f {
    let outside = dot(in.spot, in.spot) > 1.0;
    return vec4f(in.colour.rgb, select(in.colour.a, 0.0, outside));
}

// A sphere is a triangle that faces the eye. Each of its pixels traces a ray.
struct Billboard {
    @builtin(position) clip: vec4f,
    @location(0) @interpolate(flat) colour: vec4f,
    @location(1) @interpolate(flat) sphere: vec4f,
    @location(2) offset: vec3f,
}

fn ray_to(position: vec3f) -> vec3f {
    return select(unit(position), vec3f(0.0, 0.0, -1.0), draw.projection[3].w == 1.0);
}

@vertex
fn sphere_vertex(@builtin(vertex_index) vertex: u32) -> Billboard {
    let k = vertex / 3u;
    let centre = (draw.view * row(draw.points, k)).xyz;
    let radius = row(draw.extras, k).x;
    let ahead = ray_to(centre);
    let right = unit(cross(ahead, vec3f(0.0, 1.0, 0.0)));
    // In perspective, the outline of a near sphere is wider than its equator.
    let nearness = select(radius * radius / dot(centre, centre), 0.0, draw.projection[3].w == 1.0);
    let spot = around(vertex) * select(radius * inverseSqrt(1.0 - nearness), 0.0, nearness >= 1.0);
    let offset = spot.x * right + spot.y * cross(right, ahead);
    return Billboard(draw.projection * vec4f(centre + offset, 1.0), row(draw.colours, k), vec4f(centre, radius), offset);
}

struct Hit { @location(0) colour: vec4f, @builtin(frag_depth) depth: f32 }

@fragment
fn sphere_fragment(in: Billboard) -> Hit {
    let ray = ray_to(in.sphere.xyz + in.offset);
    let closest = in.offset - dot(in.offset, ray) * ray;
    let inside = in.sphere.w * in.sphere.w - dot(closest, closest);
    if inside < 0.0 {
        discard;
    }
    let outward = closest - sqrt(inside) * ray;
    let position = in.sphere.xyz + outward;
    let clip = draw.projection * vec4f(position, 1.0);
    return Hit(lit(in.colour, position, unit(outward)), clip.z / clip.w);
}

@group(1) @binding(0) var picture: texture_2d<f32>;
@group(1) @binding(1) var smoothly: sampler;

@vertex
fn picture_vertex(@builtin(vertex_index) vertex: u32) -> Flat {
    let spot = corner(vertex);
    return Flat(vec4f(spot, 0.5, 1.0), vec4f(), 0.5 + 0.5 * spot.yx);  // Its rows are the window's columns.
}

@fragment
fn picture_fragment(in: Flat) -> @location(0) vec4f {
    return vec4f(textureSample(picture, smoothly, in.spot).rgb, 1.0);
}
