"""A soft body learns to walk, by gradient descent through its simulation. It needs no window, and saves gait.png.

The simulation overwrites its state at every step. The tape keeps what the gradient needs, so there is no time axis.
"""

import itertools
import math

import numpy as np
from PIL import Image, ImageDraw

import tiercel as ti

ti.init(arch=ti.cpu)

STEPS, DT, ROUNDS = 600, 0.005, 80
STIFFNESS, DAMPING, GRAVITY, BEAT = 3000.0, 25.0, 5.0, 4 * math.pi
BLOCKS = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (3, 2), (4, 2), (4, 1), (4, 0)]  # A back and two legs.
SQUARES = [[(i + a, j + b) for a in (0, 1) for b in (0, 1)] for i, j in BLOCKS]
POINTS = sorted({corner for square in SQUARES for corner in square})
SPRINGS = sorted({pair for square in SQUARES for pair in itertools.combinations(map(POINTS.index, square), 2)})
START = 0.1 * np.array(POINTS)

position, velocity, force = (ti.Vector.field(2, float, len(POINTS), needs_grad=True) for _ in range(3))
ends, rest = ti.Vector.field(2, int, len(SPRINGS)), ti.field(float, len(SPRINGS))
rhythm = ti.Vector.field(2, float, len(SPRINGS), needs_grad=True)  # Each muscle's share of a sine and of a cosine.
loss = ti.field(float, (), needs_grad=True)


@ti.kernel
def pull(time: float):
    for s in ends:
        a, b = ends[s]
        length = (position[b] - position[a]).norm()
        direction = (position[b] - position[a]) / length
        effort = ti.tanh(rhythm[s].dot(ti.Vector([ti.sin(BEAT * time), ti.cos(BEAT * time)])))
        tension = STIFFNESS * (length - rest[s] * (1 + 0.2 * effort)) + DAMPING * direction.dot(
            velocity[b] - velocity[a]
        )
        force[a] += tension * direction
        force[b] -= tension * direction


@ti.kernel
def move():
    for p in position:
        support = 20 * ti.log(1 + ti.exp(-200 * position[p].y))  # A soft floor gives smooth gradients.
        grip = 1 + DT * 12 * support * ti.Vector([1, 0.3])
        velocity[p] = (velocity[p] + DT * (force[p] + ti.Vector([0, support - GRAVITY]))) / grip
        position[p] += DT * velocity[p]
        force[p] = 0


@ti.kernel
def measure():
    for p in position:
        loss[None] -= (position[p].x - ti.static(START[:, 0].mean())) / len(POINTS)


def simulate(poses=None):
    position.from_numpy(START)
    velocity.fill(0)
    for step in range(STEPS):
        pull(step * DT)
        move()
        if poses is not None and step % (STEPS // 4 - 1) == 0:
            poses.append(position.to_numpy())
    measure()


def train(rounds):
    """Adam on the muscles' rhythms. Gives the loss of each round, which is minus the distance walked."""
    ends.from_numpy(np.array(SPRINGS))
    rest.from_numpy(np.array([math.dist(START[a], START[b]) for a, b in SPRINGS]))
    weights = np.random.default_rng(0).normal(0, 0.05, (len(SPRINGS), 2))
    mean, square, losses = 0.0, 0.0, []
    for k in range(1, rounds + 1):
        rhythm.from_numpy(weights)
        with ti.ad.Tape(loss):
            simulate()
        losses.append(loss[None])
        gradient = rhythm.grad.to_numpy()
        mean, square = 0.8 * mean + 0.2 * gradient, 0.99 * square + 0.01 * gradient**2
        weights -= 0.03 * mean / (1 - 0.8**k) / (np.sqrt(square / (1 - 0.99**k)) + 1e-9)
    return losses


def draw(losses, poses):
    picture = Image.new("RGB", (900, 560), "white")
    pen = ImageDraw.Draw(picture)
    scale = min(820 / (poses[-1][:, 0].max() + 0.1), 400)
    for k, pose in enumerate(poses, 1):
        shade = int(220 * (1 - k / len(poses)))
        for spring in SPRINGS:
            pen.line([(60 + scale * x, 190 - scale * y) for x, y in pose[list(spring)]], (shade, shade, 230), 2)
    pen.line([(20, 191), (880, 191)], "gray")
    low, high = min(losses), max(losses)
    pen.rectangle([(80, 240), (860, 520)], outline="gray")
    curve = [(80 + 780 * k / (len(losses) - 1), 240 + 280 * (high - x) / (high - low)) for k, x in enumerate(losses)]
    pen.line(curve, "firebrick", 3)
    labels = {
        (30, 235): f"{high:.2f}",
        (30, 515): f"{low:.2f}",
        (80, 530): "round 1",
        (810, 530): f"round {len(losses)}",
    }
    for place, text in (labels | {(80, 220): "loss: minus the distance walked", (20, 10): "the learnt gait"}).items():
        pen.text(place, text, "black")
    picture.save("gait.png")


def main():
    losses, poses = train(ROUNDS), []
    simulate(poses)
    draw(losses, poses)
    print(f"Saved gait.png: in {ROUNDS} rounds, the distance walked grew from {-losses[0]:.2f} to {-losses[-1]:.2f}")


if __name__ == "__main__":
    main()
