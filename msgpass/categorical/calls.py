"""What `mp.smooth`, `mp.forecast`, `mp.fit` and `mp.sample` do for categorical circuits."""

from msgpass.categorical.fitting import fit
from msgpass.categorical.forecasting import forecast
from msgpass.categorical.sampling import sample
from msgpass.categorical.smoothing import smooth

__all__ = ["fit", "forecast", "sample", "smooth"]
