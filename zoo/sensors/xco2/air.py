"""A simulated year of weather, vegetation and XCO₂, as functions of time and place.

Times are days since the year began, and places are degrees. All broadcast against each other.
"""

import numpy as np

# The longitude, latitude and strength, in ppm, of each source.
_SOURCES = ((-1.25, 51.55, 1.6), (0.15, 50.45, 2.0), (1.35, 51.25, 1.2))


class Air:
    def __init__(self, random: np.random.Generator) -> None:
        # For each of three fields, six travelling waves: by day, by degree east and north, phase.
        self._waves = random.uniform([0.2, -0.8, -0.8, 0], [1.3, 0.8, 0.8, 2 * np.pi], (3, 6, 4))

    def temperature(self, day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """In kelvin."""
        daily = -3 * np.cos(2 * np.pi * (day - 0.1))
        return 283 + 7 * _season(day, 205) + daily + 4 * self._weather(0, day, lon, lat)

    def wind(self, day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Eastward, in m/s."""
        return 3 + 3 * self._weather(1, day, lon, lat)

    def ndvi(self, day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return 0.5 + 0.2 * _season(day, 190) + 0.15 * np.sin(2 * lon) * np.cos(3 * lat)

    def sources(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """What they add to the column in a usual wind, in ppm."""
        plumes = [ppm * np.exp(-((lon - x) ** 2 + (lat - y) ** 2) / 0.2) for x, y, ppm in _SOURCES]
        return np.sum(plumes, axis=0)

    def xco2(self, day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """The truth, in ppm on the X2007 scale. It holds for a whole UTC day."""
        day = np.floor(day) + 0.5
        local = self.sources(lon, lat) * (1 - 0.2 * self._weather(1, day, lon, lat))
        return self._background(day, lon, lat) + local - 2 * (self.ndvi(day, lon, lat) - 0.5)

    def reanalysis(self, day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """A model's XCO₂: too high, blind to the sources, and with errors of its own."""
        return self._background(day, lon, lat) + 1.5 + 0.4 * self._weather(2, day, lon, lat)

    def _background(self, day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        weather = 0.8 * self._weather(0, day, lon, lat) - 0.4 * self._weather(1, day, lon, lat)
        return 413 + 2.4 * day / 365 + 2.8 * _season(day, 75) + weather

    def _weather(self, field: int, day: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """With a mean of 0 and a variance of 1."""
        waves = [np.cos(a * day + b * lon + c * lat + d) for a, b, c, d in self._waves[field]]
        return np.sum(waves, axis=0) / np.sqrt(len(waves) / 2)


def _season(day: np.ndarray, peak: int) -> np.ndarray:
    return np.cos(2 * np.pi * (day - peak) / 365)
