"""A small GPT-2 under transformers' Trainer, with its default settings."""

import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
from turns import take_turn

if __name__ == "__main__":
    model = GPT2LMHeadModel(GPT2Config(n_layer=4, vocab_size=8192))
    texts = [{"input_ids": each, "labels": each} for each in torch.randint(8192, (4000, 512))]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, per_device_train_batch_size=16, report_to=[])
        trainer = Trainer(model, arguments, train_dataset=texts)
        take_turn()
        trainer.train()
