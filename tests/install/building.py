"""The environment in which the tests build and install hvdrun."""

import os
import re

#: pip and micromamba need the user's own settings to reach their indexes. ccache needs its folder,
#: and the locale and compiler names under which it has the objects.
KEPT = r"(?i)(PIP_|CCACHE_|MAMBA_|CONDA_|LANG$|LC_|HOME$|PATH$|"
KEPT += r"SSL_CERT|CURL_CA|REQUESTS_CA|(https?|no)_proxy$)"
BUILDING = {"CC": "cc", "CXX": "c++", "PYTHONCOERCECLOCALE": "0"}
BUILDING |= {name: value for name, value in os.environ.items() if re.match(KEPT, name)}
