"""A training loop whose faults each need two files to be seen."""

import torch
from data import make_loader
from metrics import Accuracy, describe

model = torch.nn.Linear(512, 10).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
accuracy = Accuracy()
describe(model)
for features, labels in make_loader():
    features, labels = features.cuda(non_blocking=True), labels.cuda(non_blocking=True)
    logits = model(features)
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(logits, labels).backward()
    optimizer.step()
    accuracy.add(logits, labels)
print(f"accuracy {accuracy.right / accuracy.seen:.2f}")
