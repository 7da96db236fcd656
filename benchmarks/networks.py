"""The networks against plain eager PyTorch: `python benchmarks/networks.py [training] [mapping]`.

Training: the seconds until the held-out loss is within 1% of the least that both sides reach, on
the same rows, patches and loss, as the median of three seeds. The plain loop runs with the usual
settings (Adam at 0.001; 64 rows or 16 patches), and again with our learning rate, weight decay and
batch size. It has six times as long as we take, on all cores.

Mapping: from a simulated, compressed file of 15 bands to an array. The plain side takes the
fastest of its batch or tile sizes.
"""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import plain_networks as plain
import scenes
import torch
from timing import best_time, machine, markdown_table

import zoo
from zoo_plugins.deep import loop

BANDS = 15


def real_plots(name):
    folder = Path(os.environ["ZOO_DATA"], name)
    from zoo.data.plots import read_plots
    from zoo.study.settings import Settings

    settings = Settings.gather(folder / "task.json", {})
    return read_plots(settings.plots, settings)


def fit_and_keep_course(model, X, y):
    """The fitted model's data and loss, for the plain loop to use as well."""
    courses = []

    def spy(network, course, schedule):
        courses.append(course)
        return loop.train(network, course, schedule)

    unet = "UNet" in type(model).__name__
    with patch(f"zoo_plugins.{'unet.model' if unet else 'resnet.training'}.train", spy):
        model.fit(X, y)
    return courses[0]


def plain_network(model):
    if isinstance(model.weights_, list):
        return plain.UNet(model._channels.count, model.settings_)
    kind = plain.Convolutional if model.settings_["convolutional"] else plain.Dense
    return kind(model.scaling_.shape[1], model.settings_)


def seconds_to(history, loss):
    return history[: np.argmax(history[:, 0] <= loss) + 1, 1].sum()


def race(name, plots, seed, **params):
    model = zoo.create(name, effort="quick", random_state=seed, **params)
    course = fit_and_keep_course(model, plots.X, plots.y)
    ours, own = model.training_[["held_out_loss", "seconds"]].to_numpy(), dict(model.settings_)
    usual = {"learning_rate": 0.001, "weight_decay": 0, "batch_size": 16 if name == "unet" else 64}
    results = []
    for settings in [own] if params else [own | usual, own]:
        course.settings = settings | {"piece_size": settings["batch_size"]}
        torch.manual_seed(seed)
        rate, decay = settings["learning_rate"], settings["weight_decay"]
        limits = (1.01 * ours[:, 0].min(), 6 * ours[:, 1].sum())
        theirs = plain.train(plain_network(model), course, rate, decay, *limits)
        loss = max(limits[0], 1.01 * theirs[:, 0].min() * (theirs[-1, 0] > limits[0]))
        results += [seconds_to(ours, loss), seconds_to(theirs, loss) / seconds_to(ours, loss)]
    return results


def training():
    rows = []
    for name, table, params in [
        ("resnet", "hainich-gedi-s2", {}),
        ("resnet", "fia-washington", {}),
        ("resnet", "fia-washington", {"recipe": "paper", "patience": 10}),
        ("unet", "hainich-gedi-s2", {}),
        ("unet", "amazon-agb-1km", {}),
    ]:
        plots = real_plots(table)
        zoo.create(name, epochs=1, members=1).fit(plots.X, plots.y)
        found = np.median([race(name, plots, seed, **params) for seed in range(3)], axis=0)
        label = name + ", paper" * bool(params)
        rows.append([label, table, f"{found[0]:.2f}", f"{found[1]:.1f}x", f"{found[-1]:.1f}x"])
        print(rows[-1], file=sys.stderr)
    header = ["network", "table", "ours, s", "usual settings", "our settings"]
    print(markdown_table(header, rows), end="\n\n")


def fitted_on_scene(name, path, count=300, **params):
    random, side = np.random.default_rng(0), 30 * 500
    table = pd.DataFrame(random.uniform(0, side, (count, 2)) * [1, -1], columns=["x", "y"])
    table = (table + np.array([400_000, 5_400_000])).assign(agb=random.gamma(4, 40, count))
    plots = zoo.load_plots(table, target="agb", crs=scenes.CRS, rasters=path)
    return zoo.create(name, epochs=1, **params).fit(plots.X, plots.y)


def mapping():
    rows = []
    for name, params in [("resnet", {}), ("resnet", {"recipe": "paper"}), ("unet", {"members": 1})]:
        model = fitted_on_scene(name, scenes.scene(500**2, BANDS), **params)
        network = plain_network(model).eval()
        for cells in (500**2, 2500**2):
            path = scenes.scene(cells, BANDS)
            ours, _ = best_time(lambda: zoo.predict_raster(model, path), 3)
            peers = [lambda n=n: plain.map_cells(network, path, n) for n in (1024, 8192)]
            if name == "unet":
                peers = [lambda n=n: plain.map_tiles(network, path, n, "cpu") for n in (128, 256)]
            theirs = min(best_time(peer, 2)[0] for peer in peers)
            label = name + ", paper" * ("recipe" in params)
            rows.append([label, f"{cells:,}", f"{ours:.2f}", f"{theirs / ours:.1f}x"])
            print(rows[-1], file=sys.stderr)
    print(markdown_table(["network", "cells", "ours, s", "against plain"], rows), end="\n\n")


if __name__ == "__main__":
    print(machine("torch", "numba"), end="\n\n")
    for part in (training, mapping):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
