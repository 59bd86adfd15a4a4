"""The script that reads a MATLAB file: `matlab_reader.py FILE LONGEST NAME…`.

It prints as JSON each named variable's shape and, if that is one line of at most LONGEST real numbers, its
values. It has a process of its own because one damaged byte can crash SciPy's reader.
"""

import json
import math
import sys

_NUMERIC = {"double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}

if __name__ == "__main__":
    from scipy.io import loadmat, matlab, whosmat

    path, longest, *names = sys.argv[1:]
    if matlab.matfile_version(path, appendmat=False)[0] > 1:
        sys.exit("it is in MATLAB's format 7.3; save it again with the option -v7")
    wanted, found = {name.lower(): name for name in names}, {}
    for name, shape, kind in whosmat(path):
        if name.lower() in wanted:
            is_line = kind in _NUMERIC and 0 < max(shape) == math.prod(shape) <= int(longest)
            line = loadmat(path, variable_names=[name])[name].ravel().tolist() if is_line else None
            found[wanted[name.lower()]] = shape, line
    print(json.dumps(found))
