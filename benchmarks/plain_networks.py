"""The peers of `networks.py`: the same networks in PyTorch's own layers, and the usual loops."""

import time

import numpy as np
import rasterio
import torch
from torch import nn
from torch.nn import functional

from zoo_plugins.resnet.quantiles import N_OUTPUTS


class Dense(nn.Module):
    def __init__(self, n_inputs, settings):
        super().__init__()
        width, members = settings["width"], range(settings["members"])
        self.stems = nn.ModuleList(nn.Linear(n_inputs, width) for _ in members)
        self.blocks = nn.ModuleList(
            nn.ModuleList(nn.Linear(width, width) for _ in range(settings["blocks"]))
            for _ in members
        )
        self.heads = nn.ModuleList(nn.Linear(width, N_OUTPUTS) for _ in members)

    def forward(self, inputs, _=None):
        outputs = []
        for stem, blocks, head in zip(self.stems, self.blocks, self.heads, strict=True):
            values = stem(inputs).relu()
            for block in blocks:
                values = values + block(values).relu()
            outputs.append(head(values))
        return torch.stack(outputs)


class Convolutional(nn.Module):
    def __init__(self, n_inputs, settings):
        super().__init__()
        width = settings["width"]
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv1d(ins, width, 3, padding=1), nn.BatchNorm1d(width), nn.ReLU())
            for ins in (1, width)
        )
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Dropout(0.5),
            nn.Linear(-(-n_inputs // 4) * width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, N_OUTPUTS),
        )

    def forward(self, inputs, _=None):
        values = inputs[:, None]
        for block in self.blocks:
            values = functional.max_pool1d(values + block(values), 2, ceil_mode=True)
        return self.head(values)[None]


class Block(nn.Module):
    def __init__(self, ins, outs, first):
        super().__init__()
        self.first = nn.Conv2d(ins, outs, first, padding=first // 2)
        self.second = nn.Conv2d(outs, outs, 3, padding=1)

    def forward(self, values):
        values = self.first(values).relu()
        return values + self.second(values).relu()


class UNet(nn.Module):
    def __init__(self, n_channels, settings):
        super().__init__()
        first = settings["first_kernel"]
        widths = [settings["width"] * 2**level for level in range(settings["levels"] + 1)]
        pairs, rising = zip([n_channels, *widths], widths, strict=False), widths[-2::-1]
        self.encoder = nn.ModuleList(Block(ins, outs, first) for ins, outs in pairs)
        self.narrowing = nn.ModuleList(nn.Conv2d(2 * w, w, 1) for w in rising)
        self.decoder = nn.ModuleList(Block(w, w, first) for w in rising)
        self.dropout, self.head = nn.Dropout2d(settings["dropout"]), nn.Conv2d(widths[0], 1, 1)

    def forward(self, channels, _=None):
        skips = [self.encoder[0](channels.permute(0, 3, 1, 2).contiguous())]
        for block in self.encoder[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        values = skips.pop()
        for narrow, block in zip(self.narrowing, self.decoder, strict=True):
            values = narrow(self.dropout(values))
            values = functional.interpolate(values, scale_factor=2, mode="bilinear")
            values = block(values + skips.pop())
        return self.head(values)[:, 0]


def train(network, course, rate, decay, enough, most_seconds):
    """Each epoch's held-out loss and seconds, until the loss is low enough or time is up."""
    optimizer = torch.optim.AdamW(network.to(course.device).parameters(), rate, weight_decay=decay)
    random, history = np.random.default_rng(0), []
    while sum(seconds for _, seconds in history) < most_seconds:
        started = time.perf_counter()
        network.train()
        for (batch,) in course.batches(random):
            optimizer.zero_grad()
            course.loss(network, batch, None).backward()
            optimizer.step()
        with torch.no_grad():
            loss = sum(course.loss(network.eval(), piece, None) for piece in course.held_out())
        history.append((float(loss), time.perf_counter() - started))
        if history[-1][0] <= enough:
            break
    return np.array(history)


@torch.no_grad()
def map_cells(network, path, batch):
    with rasterio.open(path) as source:
        result = np.full(source.shape, np.nan, np.float32)
        for _, window in source.block_windows():
            values = source.read(window=window)
            valid = (values != source.nodata).all(axis=0)
            rows = (torch.from_numpy(values[:, valid].T.astype(np.float32)) - 2000) / 400
            parts = [network(each)[..., 0].mean(dim=0) for each in rows.split(batch)]
            result[window.toslices()][valid] = torch.cat(parts).numpy()
    return result


@torch.no_grad()
def map_tiles(network, path, tile, device):
    """The mean of tiles that overlap by half."""
    with rasterio.open(path) as source:
        values = source.read()
    valid, half = (values != source.nodata).all(axis=0), tile // 2
    channels = np.vstack([(values.astype(np.float32) - 2000) / 400 * valid, ~valid[None]])
    channels = torch.from_numpy(np.pad(channels, [(0, 0), (0, tile), (0, tile)]))
    total, count = torch.zeros(2, *channels.shape[1:])
    for top in range(0, max(1, valid.shape[0] - half), half):
        for left in range(0, max(1, valid.shape[1] - half), half):
            where = slice(top, top + tile), slice(left, left + tile)
            total[where] += network(channels[None, :, *where].to(device).permute(0, 2, 3, 1))[
                0
            ].cpu()
            count[where] += 1
    return np.where(valid, (total / count)[:-tile, :-tile], np.nan)
