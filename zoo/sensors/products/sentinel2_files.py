"""Which files make up each Sentinel-2 scene, under the names that the providers give them."""

import html
import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from zoo.runtime.errors import InputError, choices, listing, warn
from zoo.sensors.products.downloads import AGAIN, Downloads, File, add_once

BANDS = {
    "B01": "coastal",
    "B02": "blue",
    "B03": "green",
    "B04": "red",
    "B05": "rededge1",
    "B06": "rededge2",
    "B07": "rededge3",
    "B08": "nir",
    "B8A": "nir_narrow",
    "B09": "water_vapour",
    "B11": "swir1",
    "B12": "swir2",
}
SCL = "scl"
_STAC = {"nir08": "nir_narrow", "nir09": "water_vapour", "swir16": "swir1", "swir22": "swir2"}
_NAMES = {name: name for name in (*BANDS.values(), SCL)} | _STAC
_NAMES |= {code.lower(): name for code, name in BANDS.items()}
_NAMES |= {code.replace("B0", "b"): name for code, name in BANDS.items()}
_TOKEN = re.compile(
    r"(?:^|[_.-])(B0?[1-9]|B1[12]|B8A|SCL|BOA)(?:[_-](10|20|60)m?)?(?![a-z0-9])", re.IGNORECASE
)
_SAFE = re.compile(r"S2[A-Z]_MSIL2A_\d{8}T\d{6}(_N\d{4})?_R\d{3}_T\w{5}(_\d{8}T\d{6})?")
_LEVEL_1 = re.compile(r"MSIL1C|_L1C$|^L1C_T|^S2[A-Z]1C_")
_DATE = re.compile(r"(?<!\d)(20\d\d)-?(0[1-9]|1[0-2])-?([0-3]\d)(?!\d)")
_OTHER_LAYERS = re.compile(r"(^|_)(TCI|PVI|AOT|WVP|visual|preview)(_|$)", re.IGNORECASE)
_METADATA = ("MTD_MSIL2A.xml", "product_metadata.xml")


@dataclass(frozen=True)
class Place:
    """Where a band is, and the cell size in metres that its file's name states, or else 0."""

    file: File
    index: int
    metres: int


@dataclass
class Product:
    name: str
    root: Path
    stem: str
    places: dict[str, dict[int, Place]] = field(default_factory=dict)
    metadata: str = ""

    def stated(self, element: str) -> str | None:
        found = re.search(rf"<{element}(?:\s[^>]*)?>([^<]+)<", self.metadata)
        return html.unescape(found[1]).strip() if found else None

    @property
    def date(self) -> date | None:
        for text in (self.stated("PRODUCT_START_TIME") or "", self.name, self.stem, self.root.name):
            if found := _DATE.search(text):
                try:
                    return date(*map(int, found.groups()))
                except ValueError:
                    continue
        return None

    def add(self, band: str, place: Place) -> None:
        first = self.places.setdefault(band, {}).setdefault(place.metres, place)
        add_once({band: first.file}, band, place.file)


def common_name(text: str) -> str:
    """From B4, B04 or red."""
    if text.lower() not in _NAMES:
        known = [*BANDS.values(), *BANDS]
        raise InputError(f"Sentinel-2 L2A has no band {text!r}. {choices(text, known)}")
    return _NAMES[text.lower()]


def find_products(found: Downloads, band_names: list[str]) -> list[Product]:
    order = [None if name == "-" else common_name(name) for name in band_names]
    products: dict[str, Product] = {}
    for file in found.files:
        if not _is_image(file):
            continue
        if bands := _bands_of(file, order, file.path in found.given):
            root, stem = _scene_of(file)
            name = _name(root, stem)
            product = products.setdefault(name, Product(name, root, stem))
            if product.root != root and not _DATE.search(name):
                raise InputError(
                    f"{product.root} and {root} would both be the scene {name!r}. Name each folder "
                    "after its product or its date."
                )
            for band, place in bands.items():
                product.add(band, place)
    scenes = [each for each in products.values() if set(each.places) != {SCL}]
    if not scenes:
        raise InputError(
            f"No Sentinel-2 scene is in {listing(found.given, 3)}. Give a SAFE folder, its zip, or "
            "files with B04, SCL and so on in their names."
        )
    masks = [each for each in products.values() if set(each.places) == {SCL}]
    if len(scenes) == len(masks) == 1 and scenes[0].date in (masks[0].date or scenes[0].date, None):
        scenes[0].places.setdefault(SCL, masks[0].places[SCL])
    for scene in scenes:
        _complete(scene, found)
    return sorted(scenes, key=lambda scene: scene.name)


def _is_image(file: File) -> bool:
    return file.is_raster and not file.path.name.startswith("MSK_")


def _token(file: File) -> tuple[str | None, int]:
    """The band that the file's name gives, or "boa" for a stack, and the cell size."""
    stem = file.path.stem.lower()
    folder = re.fullmatch(r"R(10|20|60)m", file.path.parent.name)
    metres = int(folder[1]) if folder else 0
    if stem in _NAMES:
        return _NAMES[stem], metres
    # A stack may be named after its bands, as in B2_B3_B4.tif.
    if len(tokens := _TOKEN.findall(stem)) > 1:
        tokens = [each for each in tokens if each[0] != "boa"]
    if len(tokens) != 1:
        return None, metres
    return _NAMES.get(tokens[0][0], "boa"), int(tokens[0][1] or metres)


def _bands_of(file: File, order: list[str | None], is_given: bool) -> dict[str, Place]:
    token, metres = _token(file)
    if token not in (None, "boa"):
        _check_level(file)
        return {str(token): Place(file, 0, metres)}
    if not token and _OTHER_LAYERS.search(file.path.stem):
        return {}
    try:
        described = [band.name.lower() for band in file.open().bands]
    except InputError:
        # In a folder, an unreadable file counts only if it is named like a scene.
        if is_given or token or _DATE.search(file.path.name):
            raise
        return {}
    names = [_NAMES.get(name) for name in described]
    if len(described) == 1:
        if is_given:
            warn(f"{file.path} is left out, since its name shows no band, such as B04 or SCL.")
        return {}
    if order and len(order) == len(described):
        names = order
    elif token and len(described) == 11 and not any(names):
        # sen2r's stack has one of the two near-infrared bands, by its cell size.
        absent = "nir" if metres > 10 else "nir_narrow"
        names = [name for name in BANDS.values() if name != absent]
    elif not (is_given or token or {"b4", "b04", SCL} & set(described)):
        return {}  # such as an earlier output
    elif not any(names) or order:
        raise InputError(
            f"{file.path} has {len(described)} bands. Name each in order, as in --band-names "
            "B02,B03,B04,B08, with - for a band to leave out."
        )
    if doubled := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{file.path} has {listing(doubled)} twice. Check --band-names.")
    _check_level(file)
    return {name: Place(file, i, metres) for i, name in enumerate(names) if name}


def _check_level(file: File) -> None:
    if any(_LEVEL_1.search(part) for part in file.path.parts[-5:]):
        raise InputError(
            f"{file.path} is Level 1C, without atmospheric correction or a scene classification. "
            "Download the Level 2A product, which has MSIL2A in its name."
        )
    if "(Raw)" in file.path.name and file.open().bands[0].dtype.kind != "f":
        raise InputError(
            f"{file.path} is a browser's export, stretched to whole numbers. Export it as 32-bit "
            "float, or download the product."
        )


def _scene_of(file: File) -> tuple[Path, str]:
    """The product's folder, and what is left of the file's name without the band."""
    root = file.path.parent
    if re.fullmatch(r"R\d0m|BOA|SCL", root.name):
        root = root.parent
    if root.name == "IMG_DATA" and root.parent.parent.name == "GRANULE":
        root = root.parents[2]
    stem = file.path.stem
    return root, "" if stem.lower() in _NAMES else _TOKEN.sub("", stem).strip("_.-")


def _name(root: Path, stem: str) -> str:
    # A folder names the scene unless the file is of another day or tile.
    safe = _SAFE.search(stem) or _SAFE.search(root.name)
    if safe and _is_same_scene(safe[0], stem):
        return safe[0]
    return stem if _DATE.search(stem) else "_".join(filter(None, [root.name, stem]))


def _is_same_scene(product: str, stem: str) -> bool:
    return all(
        part in product for part in re.findall(r"T\d\d[A-Z]{3}(?=_)|(?<!\d)20\d{6}(?!\d)", stem)
    )


def _complete(product: Product, found: Downloads) -> None:
    """Add the mask and the metadata that lie beside the bands."""
    if SCL not in product.places:
        folder = next(iter(next(iter(product.places.values())).values())).file.path.parent
        nearby = [folder, *(folder.parent / name for name in ("R20m", "R60m", "SCL"))]
        for file in (file for each in nearby for file in found.in_folder(each)):
            band, metres = _token(file)
            if band == SCL and _is_image(file) and _scene_of(file) == (product.root, product.stem):
                product.add(SCL, Place(file, 0, metres))
    for file in found.in_folder(product.root):
        if file.path.name in _METADATA:
            product.metadata = file.read_bytes().decode(errors="replace")
            if not re.search(r"</[\w:]*Level-2A_User_Product>", product.metadata):
                raise InputError(f"{file.path} is not whole Level 2A metadata. {AGAIN}")
            if _is_same_scene(product.stated("PRODUCT_URI") or product.stem, product.stem):
                return
            product.metadata = ""
