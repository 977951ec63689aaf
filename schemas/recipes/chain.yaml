extends: three-way
description: Two networks in turn, for healthy or not and then for watch or distressed.
outputs: chain
