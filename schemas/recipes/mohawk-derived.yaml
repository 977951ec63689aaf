extends: mohawk
description: The Mohawk Valley study's network, with the difference and the gap as well.
inputs: [revenue, expenses, assets, liabilities, difference, gap]
