"""`zoo.prepare_plots`: whether its errors hold over repeated inventories, and its speed."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from timing import machine, markdown_table

import zoo

REPEATS = 600


def inventory(random, n_plots, per_plot, n_species):
    n = n_plots * per_plot
    plot, kind = np.arange(n) // per_plot, random.integers(n_species, size=n)
    D = 10 + random.gamma(1.5, 10, n).round(1)
    H = 2.6 * D**0.62 * np.exp(random.normal(0, 0.1, n_plots)[plot] + random.normal(0, 0.15, n))
    density = random.uniform(0.4, 0.8, n_species)[kind] + random.normal(0, 0.05, n)
    names = np.array([f"Genus{k // 4} species{k}" for k in range(n_species)])
    return pd.DataFrame(
        {
            "plot": plot,
            "species": names[kind],
            "dbh": D,
            "height": H.round(1),
            "wood_density": density.round(3),
            "area": 0.1,
            "lon": random.uniform(10, 12, n_plots).round(5)[plot],
            "lat": random.uniform(1, 2, n_plots).round(5)[plot],
        }
    )


def chave(density, D, H):
    return 0.0673 * (density * D**2 * H) ** 0.976


def coverage(source, random):
    """The true over the stated error of plots, and how often the sum's 90% interval holds."""
    misses, stated = [], []
    for _ in range(REPEATS):
        trees, options = inventory(random, 30, 20, 4), {"tree_error": 0, "equation_error": 0}
        kg = chave(trees["wood_density"], trees["dbh"], trees["height"])
        if source == "harvest":
            D = np.exp(random.uniform(np.log(8), np.log(110), 30))
            H = 2.6 * D**0.62 * random.lognormal(0, 0.25, 30)
            agb = chave(0.6, D, H) * random.lognormal(0, 0.3, 30)
            options = {"harvest": pd.DataFrame({"dbh": D, "height": H, "agb": agb})}
            kg = chave(0.6, trees["dbh"], trees["height"]) * random.lognormal(0, 0.3, len(trees))
        else:
            trees[source] = trees[source].where(random.random(len(trees)) < 0.1)
        found = zoo.prepare_plots(trees, **options)
        misses.append(found["agb"] - kg.groupby(trees["plot"]).sum() / 100)
        stated.append(found[["agb_se", "agb_se_shared"]].T)
    misses, (own, shared) = np.array(misses), np.array(stated).swapaxes(0, 1)
    z = misses.sum(axis=1) / np.sqrt((own**2).sum(axis=1) + shared.sum(axis=1) ** 2)
    ratio = np.sqrt(np.mean(misses**2) / np.mean(own**2 + shared**2))
    return f"{ratio:.2f}", f"{np.mean(abs(z) < 1.645):.0%}"


def with_pandas(trees):
    """Group means, one height curve and the sums: no checks, plot effects or errors."""
    density, genus = trees["wood_density"], trees["species"].str.replace(" .*", "", regex=True)
    for groups in (trees["species"], genus, trees["plot"]):
        density = density.fillna(trees["wood_density"].groupby(groups).transform("mean"))
    x, y = np.log(trees["dbh"]), np.log(trees["height"])
    curve = np.polyval(np.polyfit(x[y.notna()], y.dropna(), 2), x)
    height = trees["height"].fillna(pd.Series(np.exp(curve + (y - curve).var() / 2)))
    trees = trees.assign(agb=chave(density, trees["dbh"], height) / trees["area"] / 1000)
    return trees.groupby("plot").agg({"agb": "sum", "lon": "first", "lat": "first"})


def cpu_seconds(work, *arguments):
    times = []
    for _ in range(3):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main():
    warnings.simplefilter("ignore", zoo.ZooWarning)
    random = np.random.default_rng(0)
    rows = [(each, *coverage(each, random)) for each in ("harvest", "height", "wood_density")]
    print(markdown_table(["Source", "True over stated error", "Coverage of the sum"], rows))

    trees, rows = inventory(random, 25_000, 40, 1000), []
    for name, measured in {"height": 0.3, "wood_density": 0.85}.items():
        trees[name] = trees[name].where(random.random(len(trees)) < measured)
    with tempfile.TemporaryDirectory() as folder:
        trees.to_csv(csv := Path(folder, "trees.csv"), index=False)
        trees.to_parquet(parquet := Path(folder, "trees.parquet"))
        for name, source, read in [
            ("DataFrame", trees, pd.DataFrame),
            ("Parquet", parquet, pd.read_parquet),
            ("CSV", csv, pd.read_csv),
        ]:
            ours = cpu_seconds(zoo.prepare_plots, source)
            plain = cpu_seconds(lambda: with_pandas(read(source)))
            rows.append((name, f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.1f}"))
    print(markdown_table(["From", "Ours", "pandas", "Ratio"], rows))
    print(machine("pandas"))


if __name__ == "__main__":
    main()
