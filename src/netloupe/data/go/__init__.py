"""Go: the rules, AlphaGo's feature planes, game records, and positions as a modality.

`rules` and `planes` load Numba, so they are imported only where they are called.
"""
