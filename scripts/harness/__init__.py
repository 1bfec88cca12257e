"""What the scripts share: a cache, installers, local services and benchmarks."""


class Failure(Exception):
    """A problem that the person running the script can act on; shown without a traceback."""
