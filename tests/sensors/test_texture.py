import numpy as np
import pytest
from helpers import ramp, read_tif, write_tif
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops

import zoo
from zoo.data.stack import Stack
from zoo.sensors.cooccurrence import MEASURES, measures_of


def by_scikit_image(grey, levels, size, angles):
    found = np.full((8, *(np.array(grey.shape) - size + 1)), np.nan)
    for row, column in np.ndindex(found.shape[1:]):
        window = grey[row : row + size, column : column + size].copy()
        # Its angles turn clockwise, and the gaps' level is cut off.
        matrix = graycomatrix(window, [1], -np.radians(angles), levels + 1, symmetric=True)
        matrix = matrix[:levels, :levels].sum(axis=3, keepdims=True)
        if (own := window[size // 2, size // 2]) < levels:
            matrix[own, own] += not matrix.any()
            names = ["ASM" if name == "second_moment" else name for name in MEASURES]
            found[:, row, column] = [graycoprops(matrix, name).item() for name in names]
    return found


@given(
    st.integers(0, 99),
    st.sampled_from([2, 5, 32]),
    st.sampled_from([3, 5, 9]),
    st.lists(st.sampled_from([0, 45, 90, 135]), min_size=1, unique=True),
)
def test_measures_are_scikit_images_with_gaps_too(seed, levels, size, angles):
    grey = np.random.default_rng(seed).integers(
        levels + 1, size=(size + 1, size + 5), dtype="uint8"
    )
    expected = by_scikit_image(grey, levels, size, angles)
    np.testing.assert_allclose(measures_of(grey, levels, size, angles), expected, 1e-5, 1e-6)


def test_grey_levels_are_fixed_over_the_whole_raster(tmp_path, monkeypatch):
    nir = np.random.default_rng(0).random((40, 50)) + np.arange(50) / 10
    nir[7, 9] = np.nan
    source = write_tif(tmp_path / "scene.tif", {"nir": nir, "red": nir * 0})
    written = zoo.prepare_texture(source, tmp_path / "whole.tif", windows="3,7", levels=16)
    assert written.bands[8:10] == ("nir_mean_7", "nir_variance_7") and len(written.bands) == 32
    low, high = np.nanpercentile(nir, [0.5, 99.5])
    grey = np.nan_to_num(((nir - low) / (high - low) * 16).clip(0, 15), nan=16).astype("uint8")
    expected = by_scikit_image(
        np.pad(grey, 1, constant_values=16)[:12, :14], 16, 3, [0, 45, 90, 135]
    )
    np.testing.assert_allclose(read_tif(written.path)[:8, :10, :12], expected, 1e-5, 1e-6)

    monkeypatch.setattr(Stack, "block_shape", (16, 11))
    options = {"value_range": written.path, "bands": "NIR", "levels": 16}
    again = zoo.prepare_texture(source, tmp_path / "blocks.tif", windows=[3, 7], **options)
    np.testing.assert_array_equal(read_tif(again.path), read_tif(written.path)[:16])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"windows": 4}, "odd numbers"),
        ({"windows": "3x3"}, "Give numbers"),
        ({"levels": 1000}, "2 to 255"),
        ({"measures": "entrpy"}, "Did you mean 'entropy'"),
        ({"value_range": (1, 0)}, "low and a high"),
        ({"value_range": "-2,-1"}, "outside --range"),
        ({"nodata": "nri=0"}, "names no band"),
    ],
)
def test_bad_options_are_named(options, words, tmp_path):
    with pytest.raises(zoo.InputError, match=words):
        zoo.prepare_texture(
            write_tif(tmp_path / "nir.tif", ramp()), tmp_path / "out.tif", **options
        )
