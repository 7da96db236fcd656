from .ensemble import Ensemble as Ensemble
from .gaussian_process import GaussianProcessSampler as GaussianProcessSampler
from .golden_jackal import GoldenJackalSampler as GoldenJackalSampler
from .mealpy_bridge import MealpySampler as MealpySampler
from .standard import GridSampler as GridSampler
from .standard import RandomSampler as RandomSampler
from .weights import solve_weights as solve_weights
