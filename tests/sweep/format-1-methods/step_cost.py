from flax import struct


class StepCost(struct.PyTreeNode):
    cost: float
    paid: float

    def __call__(self, key, rewards, experience):
        return self.replace(paid=self.paid + self.cost * rewards.size), rewards - self.cost


def stage(member):
    return StepCost(cost=0.01, paid=0.0)
