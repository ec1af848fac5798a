"""Map layers on sPyNNaker's virtual board. A script for its environment: virtual_board.py IN OUT"""

import json
import sys
from pathlib import Path

CONFIG = """\
[Machine]
virtual_board = True
version = 5
width = 8
height = 8
"""


def refuse_the_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind", "socket.getaddrinfo"):
        raise RuntimeError(f"the virtual board tried {event}")


def main(request, answer):
    with (Path.home() / ".spynnaker.cfg").open("x") as config:
        config.write(CONFIG)
    import pyNN.spiNNaker as sim

    sys.addaudithook(refuse_the_network)
    sim.setup(timestep=1)
    built = []
    for layer in json.loads(Path(request).read_text()):
        bound = {"max_expected_summed_weight": layer["bound"]} if layer["bound"] else {}
        target = sim.Population(layer["neurons"], sim.IF_curr_delta(), additional_parameters=bound)
        projections = [
            sim.Projection(
                sim.Population(wanted["inputs"], sim.IF_curr_delta()),
                target,
                sim.FromListConnector([(*connection, 1) for connection in wanted["connections"]]),
                receptor_type=wanted["receptor"],
            )
            for wanted in layer["projections"]
        ]
        built.append((target, projections))
    weights = [[p.get("weight", "list") for p in projections] for _, projections in built]
    sim.run(1)
    layers = [
        {
            "shifts": target._vertex.get_ring_buffer_shifts(),
            "weights": [[list(map(float, row)) for row in rows] for rows in stored],
        }
        for (target, _), stored in zip(built, weights, strict=True)
    ]
    sim.end()
    Path(answer).write_text(json.dumps(layers))


if __name__ == "__main__":
    main(*sys.argv[1:])
