"""A Lightning module that shows its loss in the progress bar."""

import tempfile

import lightning
import torch
from torch import nn
from turns import take_turn


class Tagger(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(1000, 1024)
        layer = nn.TransformerEncoderLayer(1024, 8, 4096, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(1024, 1000)

    def training_step(self, tokens):
        logits = self.head(self.encoder(self.embedding(tokens)))
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-4)


if __name__ == "__main__":
    model = Tagger()
    loader = torch.utils.data.DataLoader(torch.randint(1000, (8000, 256)), 32, pin_memory=True)
    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(max_epochs=1, devices=1, default_root_dir=folder)
        take_turn()
        trainer.fit(model, loader)
