def integrate() -> None:
    raise NotImplementedError
