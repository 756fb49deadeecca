"""Time PeerBC on Pong frames, beside a plain PyTorch loop. A step is one sample trained on.

    python benchmarks/peer_bc.py --torch PYTHON [--policy EXPERT.npz]

Both fit the Nature CNN with Adam and the peer loss, on random batches of 128 from the same
recorded play. PyTorch holds every stack in memory; ours reads its batches from disk.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import harness
import numpy as np

BATCH, UPDATES, XI = 128, 40, 0.2


def member():
    from jaxhint import runtime
    from jaxhint.sweep.config import load_study
    from jaxhint.sweep.grid import expand

    runtime.prepare()
    return expand(load_study("peer-bc", {"env": "Pong-v5", "methods": "peer-bc", "xi": XI}))[0]


def record(folder, policy, episodes):
    from jaxhint.core.collector import Collector
    from jaxhint.core.models import Agent
    from jaxhint.data.demonstrations import Demonstrations
    from jaxhint.methods import cloning_job
    from jaxhint.methods.peer_bc import ExpertJob

    if policy:
        expert = Agent.load(policy)
    else:
        with closing(ExpertJob(member())) as untrained:
            (expert,) = Collector.export(untrained)
    cloning_job.record([member()], [folder], [expert.repeated(1)], episodes, "benchmark")
    shown = Demonstrations(folder)
    np.savez(folder / "stacks.npz", shown.observations(np.arange(len(shown))), shown.actions)


def jaxhint(options):
    from jaxhint.core.member import stack
    from jaxhint.data.demonstrations import Demonstrations
    from jaxhint.methods.cloning_job import CloningJob
    from jaxhint.methods.collecting import learner_for
    from jaxhint.methods.registry import method_of

    members = [member()]
    learner = stack(members, lambda one: learner_for(one, method_of(one)))
    job = CloningJob(members, learner, Demonstrations(Path(options.folder)))
    job.advance()
    yield
    while True:
        yield harness.advance(job, BATCH * UPDATES)


def torch(options):
    import torch
    from torch import nn

    torch.set_num_threads(harness.CORES)
    with np.load(Path(options.folder) / "stacks.npz") as file:
        frames, actions = torch.from_numpy(file["arr_0"]), torch.from_numpy(file["arr_1"]).long()
    layers = [nn.Conv2d(4, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
    layers += [nn.Sequential(nn.Flatten(), nn.Linear(3136, 512))]
    network = nn.Sequential(*(m for layer in layers for m in (layer, nn.ReLU())), nn.Linear(512, 6))
    adam = torch.optim.Adam(network.parameters(), 3e-4)

    def update():
        rows = torch.randint(len(actions), (BATCH,))
        logits, taken = network(frames[rows] / 255), actions[rows]
        peer = (logits.softmax(1) + 1e-8).log().gather(1, taken.roll(1)[:, None]).mean()
        adam.zero_grad()
        (nn.functional.cross_entropy(logits, taken) + XI * peer).backward()
        adam.step()

    update()
    yield
    while True:
        for _ in range(UPDATES):
            update()
        yield BATCH * UPDATES


SIDES = {side.__name__: side for side in (jaxhint, torch)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--policy", help="the expert to record; by default an untrained policy")
    parser.add_argument("--episodes", type=int, default=8, help="to record")
    options = harness.parse(__doc__, SIDES, parser)
    with tempfile.TemporaryDirectory() as options.folder:
        record(Path(options.folder), options.policy, options.episodes)
        harness.compare("PeerBC on Pong", SIDES, options)
