"""What GEDI's granules are called, and what their names tell."""

import re

import h5py

from zoo.sensors.granules import Granule, Kind

GEDI = Kind("GEDI granules", (".h5", ".hdf5", ".he5"))


def product_named(name: str) -> str | None:
    """Such as L4A, from a name that has GEDI04_A in it."""
    found = re.search(r"GEDI0(\d)_([A-C])", name, re.IGNORECASE)
    return f"L{found[1]}{found[2].upper()}" if found else None


def version_of(granule: Granule, file: h5py.File) -> tuple[int, int] | None:
    """The release and the production version, which end the name that NASA gave the file."""
    about = file.get("METADATA/DatasetIdentification")
    for name in (granule.name, str(about.attrs.get("fileName")) if about else ""):
        if found := re.search(r"_O\d+(?:_\d\d)?_T\d+_\d\d_\d{3}_(\d\d)(?:_V(\d{3}))?", name):
            return int(found[2] or 1), int(found[1])
    return None
