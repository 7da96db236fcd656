"""Wood densities for the trees that have none: the mean of the closest group that has some."""

import numpy as np

from zoo.sensors.allometry.errors import Errors
from zoo.sensors.allometry.species import Taxa

# In g/cm³, where the list has too few values to show its own spread.
USUAL_SD = 0.1


def fill_densities(
    given: np.ndarray, given_sd: np.ndarray, gaps: np.ndarray, taxa: Taxa, plot: np.ndarray
) -> tuple[np.ndarray, Errors, dict[str, int]]:
    """The densities with the gaps filled, their errors, and how many each level filled."""
    species, genus = taxa.groups("species"), taxa.groups("genus")
    known, filled, left = np.flatnonzero(given > 0), given.copy(), np.flatnonzero(gaps)
    of_taxon = np.nan_to_num(given_sd / given)
    errors, counts, own = Errors(), {}, np.zeros(len(given))
    levels = {"species": species, "genus": genus, "plot": plot, "overall": np.zeros_like(plot)}
    for level, groups in levels.items():
        if not len(left):
            break
        donors = known[groups[known] >= 0]
        values, of = given[donors], groups[donors]
        if level == "genus":  # each species counts once, however common it is
            _, first, inverse = np.unique(
                taxa.codes[donors], return_index=True, return_inverse=True
            )
            values, of = np.bincount(inverse, values) / np.bincount(inverse), of[first]
        sizes = np.bincount(of, minlength=groups.max() + 2)  # the last is that of -1
        means = np.bincount(of, values, len(sizes)) / sizes.clip(1)
        freedom = len(values) - np.count_nonzero(sizes)
        sd = np.sqrt(np.sum((values - means[of]) ** 2) / freedom) if freedom > 1 else USUAL_SD
        found = sizes[groups[left]] > 0
        rows, left = left[found], left[~found]
        if not len(rows):
            continue
        filled[rows], counts[level] = means[groups[rows]], len(rows)
        # All trees of a species without any value are off together.
        together = (species[rows] >= 0) & (level != "species")
        scatter, of_mean = sd / filled[rows], np.zeros(len(given))
        of_taxon[rows], own[rows] = scatter * together, scatter**2 * ~together
        of_mean[rows] = scatter / sizes[groups[rows]] ** 0.5
        if level == "plot":
            errors.of_plot.append(of_mean)
        else:
            errors.common.append((of_mean, groups))
    errors.own = own
    if of_taxon.any():
        errors.common.append(
            (of_taxon, np.where(species < 0, species.max() + 1 + taxa.codes, species))
        )
    return filled, errors, counts
