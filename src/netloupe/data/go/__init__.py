"""Go: the rules, AlphaGo's feature planes, game records, and positions as a kind of data.

`rules` and `planes` load Numba, so they are imported only where they are called.
"""
