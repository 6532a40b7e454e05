import runpy

from PIL import Image


def test_the_soft_body_learns_to_walk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_module("tiercel.examples.gait")
    losses, poses = example["train"](12), []
    assert abs(losses[0]) < 0.02
    assert losses[-1] < -0.15
    example["simulate"](poses)
    example["draw"](losses, poses)
    assert (178, 34, 34) in {colour for _, colour in Image.open("gait.png").getcolors(1 << 16)}
