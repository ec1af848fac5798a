from snnaudit.network import Graph


def choose_kernels(graph: Graph) -> None:
    pass
