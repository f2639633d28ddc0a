"""What the tests of results tables share."""

import numpy as np


def values(sheet):
    """The estimate and then the SE of each study that has a result, in one list."""
    used = np.isfinite(sheet.studies.se)
    return np.column_stack([sheet.studies.estimate, sheet.studies.se])[used].ravel().tolist()
