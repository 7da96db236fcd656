"""Both papers' recipes on a GPU, on simulated data: `python benchmarks/networks_gpu.py DIR`.

It times them beside plain PyTorch on the same card, and checks that a seed repeats, that streamed
patches give what resident ones do, and that the CPU gives the GPU's map. DIR gets the models.
"""

import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import plain_networks as plain
import scenes
import torch
from networks import BANDS, fit_and_keep_course, plain_network
from scipy.ndimage import uniform_filter
from timing import best_time, machine

import zoo
from zoo.data.stack import Stack
from zoo_plugins.deep.layers import restored
from zoo_plugins.deep.scaling import scaled
from zoo_plugins.resnet.networks import network_for

SIDE, LABELS = 2048, 40_000


def simulated_plots(path):
    """The target follows two bands' means over 9 × 9 cells, and a third band's own value."""
    with Stack(path) as stack:
        bands = np.nan_to_num((stack.read(stack.grid.whole)[:3] - 2000) / 400)
    a, b = (uniform_filter(band, 9) for band in bands[:2])
    truth = 150 * np.exp(0.3 * np.sin(2 * a) + 0.2 * a * b + 0.1 * bands[2]).clip(0, 4)
    random = np.random.default_rng(0)
    rows, columns = random.integers(SIDE, size=(2, LABELS))
    x, y = stack.grid.coordinates(rows + 0.5, columns + 0.5)
    table = pd.DataFrame(
        {"x": x, "y": y, "agb": truth[rows, columns] + random.normal(0, 10, LABELS)}
    )
    return zoo.load_plots(table, target="agb", crs=scenes.CRS, rasters=path), truth


def mapped(model, path):
    return zoo.predict_raster(model, path)["prediction"].to_numpy()


def compare(name, params, plots, truth, path, folder):
    model, started = zoo.create(name, device="cuda", **params), time.perf_counter()
    course = fit_and_keep_course(model, plots.X, plots.y)
    seconds, history, settings = time.perf_counter() - started, model.training_, model.settings_
    epoch = history["seconds"].median()
    rates = settings["learning_rate"], settings["weight_decay"]
    theirs = np.median(plain.train(plain_network(model), course, *rates, 0, 8 * epoch + 3)[1:, 1])
    map_seconds, found = best_time(lambda: mapped(model, path), 4)
    print(
        f"{name} {params}: {len(history)} epochs in {seconds:.1f} s, {epoch:.3f} s each "
        f"({theirs / epoch:.1f}x plain); map in {map_seconds:.2f} s, true RMSE "
        f"{np.nanmean((found - truth) ** 2) ** 0.5:.1f} of an SD of {truth.std():.1f}"
    )
    zoo.save(model, folder / f"{name}-{params['recipe']}.zoo", overwrite=True)
    if name == "unet":
        network = plain_network(model).cuda().eval()
        tiles = min(
            best_time(lambda: plain.map_tiles(network, path, n, "cuda"), 3)[0] for n in (256, 512)
        )
        small = scenes.scene(401**2, BANDS)
        on_gpu = mapped(model, small)
        with patch.object(Stack, "block_shape", (150, 211)):
            seams = np.nanmax(np.abs(mapped(model, small) - on_gpu)) / plots.y.std()
        print(f"  mapping {tiles / map_seconds:.1f}x plain; seams {seams:.1e} SD")
        on_cpu = mapped(model.set_params(device="cpu"), small)
    else:
        network = restored(network_for(BANDS, settings), model.weights_).cuda()
        inputs = torch.tensor(scaled(model._matrix(plots.X), *model.scaling_)).cuda()
        on_gpu = network(inputs)[..., 0].mean(dim=0).cpu().numpy() * model.target_[1]
        on_cpu = model.predict(plots.X) - model.target_[0]
    print(f"  CPU against GPU: {np.nanmax(np.abs(on_cpu - on_gpu)) / plots.y.std():.1e} SD")

    def short_fit():
        fitted = zoo.create(name, device="cuda", **params | {"epochs": 2}).fit(plots.X, plots.y)
        return fitted.training_["loss"].tolist()

    resident = short_fit()
    with patch("torch.cuda.mem_get_info", return_value=(0, 0)):
        print(f"  a second fit (streamed, for unet) repeats the first: {short_fit() == resident}")


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), machine("torch"), sep=", ")
    scene = scenes.scene(SIDE**2, BANDS)
    data = simulated_plots(scene)
    for name, params in [
        ("unet", {"recipe": "paper"}),
        ("unet", {"recipe": "default", "members": 1}),
        ("resnet", {"recipe": "paper", "epochs": 25}),
        ("resnet", {"recipe": "default"}),
    ]:
        compare(name, params, *data, scene, Path(sys.argv[1]))
