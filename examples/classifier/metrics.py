"""Nothing here says torch, or how often it runs. Only `main.py` shows that."""


class Accuracy:
    def __init__(self):
        self.right = self.seen = 0

    def add(self, logits, labels):
        self.right += int((logits.argmax(1) == labels).sum())
        self.seen += len(labels)


def describe(model):
    for name, weight in model.named_parameters():
        print(name, tuple(weight.shape))
