import sinabs
import sinabs.layers as sl
from sinabs.activation import MembraneReset, SingleSpike
from torch import nn

from tests.checkpoints.helpers import CLASSES, PIXELS, STEPS, Style, repeated


def batch_first(x):
    return repeated(x).transpose(0, 1).contiguous()


def dense():
    return nn.Sequential(
        nn.Flatten(2),
        nn.Linear(PIXELS, 12),
        sl.LIF(tau_mem=3.0, tau_syn=2.0, norm_input=False),
        nn.Linear(12, CLASSES),
        sl.IAF(spike_fn=SingleSpike, reset_fn=MembraneReset()),
    )


def squeezed():
    return nn.Sequential(
        sl.FlattenTime(),
        nn.Conv2d(3, 4, 3),
        sl.IAFSqueeze(batch_size=4, min_v_mem=-1.0),
        sl.SumPool2d(2),
        nn.Flatten(),
        nn.Linear(36, CLASSES),
        sl.IAFSqueeze(batch_size=4),
        sl.UnflattenTime(batch_size=4),
    )


def run_squeezed(net, x):
    for layer in net:
        if hasattr(layer, "batch_size"):
            layer.batch_size = len(x)
    return net(batch_first(x)).sum(1)


def converted():
    relus = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(36, CLASSES)
    )
    return sinabs.from_model(relus, add_spiking_output=True, num_timesteps=STEPS)


def recurrent():
    return nn.Sequential(
        nn.Flatten(2),
        nn.Linear(PIXELS, 12),
        sl.LIFRecurrent(tau_mem=2.0, rec_connect=nn.Linear(12, 12)),
        nn.Linear(12, CLASSES),
        sl.ExpLeak(tau_mem=4.0),
    )


STYLES = {
    "dense": Style(dense, lambda net, x: net(batch_first(x)).sum(1), "batch-first"),
    "squeezed": Style(squeezed, run_squeezed, "batch-first"),
    "converted": Style(
        converted,
        lambda net, x: net(batch_first(x).flatten(0, 1)).view(len(x), STEPS, -1).sum(1),
        "batch-merged",
    ),
    "recurrent": Style(
        recurrent,
        lambda net, x: net(batch_first(x)).mean(1),
        "batch-first",
        {"forward": {"readout": "mean"}},
    ),
}
