def read() -> None:
    raise NotImplementedError


def write() -> None:
    raise NotImplementedError
