"""A program for each cure, with `<<before|after>>` where the advice changes it.

`result` is what must stay the same. Nothing else in a program may wait on every step.
"""

import re
import textwrap
from typing import NamedTuple

from flake8_torchsync.knowledge.libraries.advice import Advice

_CHANGE = re.compile(r"<<(.*?)\|(.*?)>>", re.DOTALL)


class Case(NamedTuple):
    cure: Advice
    program: str
    linted: bool = True  # a model gives this advice
    traced: str = "cpu"  # the least device on which the tracer gives it; empty if it does not
    needs_gpu: bool = False
    tolerance: float = 1e-5
    fixed: bool = False

    @property
    def before(self):
        return _CHANGE.sub(r"\1", self.program)

    @property
    def after(self):
        return _CHANGE.sub(r"\2", self.program)


def _indented(code, levels):
    return textwrap.indent(textwrap.dedent(code).strip(), "    " * levels)


def loop(set_up, body="pass", end="result = model.weight", update=""):
    return f"""
import torch

STEPS = 4
model = torch.nn.Linear(4, 4).to("cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x, y = torch.randn(8, 4, device="cuda"), torch.arange(8, device="cuda") % 4
{_indented(set_up, 0)}
for step in range(STEPS):
    optimizer.zero_grad()
{_indented(update or _UPDATE, 1)}
{_indented(body, 1)}
{_indented(end, 0)}
"""


_UPDATE = """
out = model(x)
loss = torch.nn.functional.cross_entropy(out, y)
loss.backward()
optimizer.step()
"""
_SCALED_UPDATE = """
loss = torch.nn.functional.cross_entropy(model(x), y)
scaler.scale(loss * (1e38 if step == 0 else 1)).backward()  # the first step is skipped
scaler.step(optimizer)
scaler.update()
"""


def lightning(training="pass", validation="pass", trainer="", loader="", result="net.layer.weight"):
    return f"""
import lightning
import torch
import torchmetrics
from lightning.pytorch.loggers import CSVLogger

STEPS = 4


class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.error = torchmetrics.MeanSquaredError()

    def training_step(self, batch, index):
        out = self.layer(batch)
        loss = torch.mean(out**2)
{_indented(training, 2)}
        return loss

    def validation_step(self, batch, index):
        loss = torch.mean(self.layer(batch) ** 2)
{_indented(validation, 2)}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


net = Net()
loader = torch.utils.data.DataLoader(torch.randn(2 * STEPS, 4), 2, {loader})
trainer = lightning.Trainer(
    accelerator="cuda", devices=1, max_epochs=1, logger=CSVLogger("logs"),
    enable_checkpointing=False, enable_model_summary=False, {trainer}
)
trainer.fit(net, loader, loader)
result = {result}
"""


def transformers(
    nan_filter="logging_nan_inf_filter=False,",
    uploads='accelerator_config={"non_blocking": True},',
    other="",
):
    return f"""
import torch
import transformers

STEPS = 4


class Net(torch.nn.Linear):
    def forward(self, input_ids):
        return {{"loss": torch.mean(super().forward(input_ids) ** 2)}}


net = Net(4, 1)
arguments = transformers.TrainingArguments(
    "out", max_steps=STEPS, use_cpu="cuda" == "cpu", report_to=[], save_strategy="no",
    {nan_filter} {uploads} {other}
)
data = [{{"input_ids": row}} for row in torch.randn(8 * STEPS, 4)]
loss = transformers.Trainer(net, arguments, train_dataset=data).train().training_loss
result = net.weight, loss
"""


def _attention(module, call):
    set_up = f"""
    encoding = torch.nn.TransformerEncoderLayer(4, 1, 4, dropout=0)
    decoding = torch.nn.TransformerDecoderLayer(4, 1, 4, dropout=0)
    layers = torch.nn.{module}.to("cuda")
    causal = torch.nn.Transformer.generate_square_subsequent_mask(8, "cuda")
    """
    return Case(Advice.CAUSAL, loop(set_up, f"result = layers({call})", ""), linted=False)


def _metric(cure, metric, arguments, **options):
    set_up = f'import torchmetrics\nmetric = torchmetrics.{metric}.to("cuda")'
    program = loop(set_up, f"metric.update({arguments})", "result = metric.compute()")
    return Case(cure, program, **options)


_SELDOM = "<<True|step % 100 == 0>>"
_UNCHECKED = "<<|, validate_args=False>>"
_LOGGER = """
import io, logging
logger = logging.getLogger("advice")
logger.setLevel(logging.INFO)
logger.handlers = [logging.StreamHandler(io.StringIO())]
"""
_LOGGED = "net.layer.weight, trainer.callback_metrics"
_IMAGES = 'import torchvision\nimages = torch.rand(2, 3, 4, 4, device="cuda")\n'

CASES = {
    "tensorboard": Case(
        Advice.EVERY_N_STEPS,
        loop(
            'from torch.utils.tensorboard import SummaryWriter\nwriter = SummaryWriter("logs")',
            f'if {_SELDOM}:\n    writer.add_scalar("loss", loss, step)',
            "writer.close()\nresult = model.weight",
        ),
        traced="",
    ),
    "logging": Case(Advice.LOG_LESS, loop(_LOGGER, 'logger.<<info|debug>>("%s", loss)'), traced=""),
    "tqdm": Case(
        Advice.POSTFIX_LESS,
        loop(
            "import tqdm\nbar = tqdm.tqdm()",
            f"if {_SELDOM}:\n    bar.set_postfix(loss=loss, refresh=False)",
            "bar.close()\nresult = model.weight",
        ),
        traced="",
    ),
    "a tensor on the bar": Case(
        Advice.NO_BAR,
        lightning('self.log("loss", loss, on_epoch=True<<, prog_bar=True|>>)', result=_LOGGED),
        fixed=True,
    ),
    "a metric on the bar": Case(
        Advice.NO_BAR,
        lightning(
            'self.error(out, out * 0)\nself.log("error", self.error<<, prog_bar=True|>>)',
            result=_LOGGED,
        ),
        fixed=True,
    ),
    "the bar without a logger": Case(
        Advice.NO_BAR,
        lightning(
            validation='self.log("v", loss, on_step=True, logger=False<<, prog_bar=True|>>)',
            result=_LOGGED,
        ),
    ),
    "each validation step": Case(
        Advice.EPOCH_ONLY,
        lightning(
            validation='self.log("v", loss, <<on_step=True|on_step=False, on_epoch=True>>)',
            result='trainer.logged_metrics["v<<_epoch|>>"]',
        ),
    ),
    "only each validation step": Case(
        Advice.EPOCH_ONLY,
        lightning(
            validation='self.log("v", loss, on_step=<<True|False>>, on_epoch=<<False|True>>)'
        ),
    ),
    "a logged number": Case(
        Advice.LOG_A_TENSOR,
        lightning(
            'self.log("step size", <<0.5|torch.full((), float(0.5), device=self.device)>>)',
            result=_LOGGED,
        ),
    ),
    "Lightning's interval": Case(
        Advice.LOG_INTERVAL,
        lightning('self.log("loss", loss)', trainer="log_every_n_steps=<<1|50>>", result=_LOGGED),
    ),
    "anomalies": Case(Advice.NO_ANOMALY, lightning(trainer="<<detect_anomaly=True|>>"), traced=""),
    "Lightning's precision": Case(
        Advice.BF16_MIXED,
        lightning(trainer='gradient_clip_val=1, precision="<<16|bf16>>-mixed"'),
        traced="cuda",
        tolerance=0.03,  # the scaler skips its first steps
    ),
    "Lightning's batches": Case(Advice.PIN, lightning(loader="<<|pin_memory=True>>"), linted=False),
    "the filter for NaNs": Case(
        Advice.NO_NAN_FILTER,
        transformers(nan_filter="<<|logging_nan_inf_filter=False,>>"),
        fixed=True,
    ),
    "transformers' interval": Case(
        Advice.LOGGING_STEPS, transformers(other="logging_steps=<<1|50>>")
    ),
    "counted tokens": Case(
        Advice.NO_TOKEN_COUNT,
        transformers(other='<<include_num_input_tokens_seen="all"|>>'),
        linted=False,
    ),
    "transformers' batches": Case(
        Advice.TRAINER_UPLOADS,
        transformers(uploads='<<|accelerator_config={"non_blocking": True},>>'),
        linted=False,
    ),
    "Accelerate's batches": Case(
        Advice.LOADER_UPLOADS,
        loop(
            """
            from accelerate import Accelerator, DataLoaderConfiguration
            accelerator = Accelerator(
                cpu="cuda" == "cpu",
                <<|dataloader_config=DataLoaderConfiguration(non_blocking=True)>>
            )
            loader = torch.utils.data.DataLoader(torch.randn(99, 4), 8<<|, pin_memory=True>>)
            batches = iter(accelerator.prepare(loader))
            """,
            "x = next(batches)",
        ),
        linted=False,
    ),
    "padding": Case(
        Advice.FIXED_LENGTH,
        loop(
            'import accelerate\naccelerator = accelerate.Accelerator(cpu="cuda" == "cpu")',
            "padded = <<accelerator.pad_across_processes(out)"
            "|torch.nn.functional.pad(out, (0, 0, 0, 16 - len(out)))>>",
            "result = padded[:8]",
        ),
        traced="",
    ),
    **{
        name: _metric(Advice.KEEP_NANS, f'{name}(<<|nan_strategy="disable">>)', "loss.detach()")
        for name in ("CatMetric", "MaxMetric", "MeanMetric", "MinMetric", "SumMetric")
    },
    "a weighted mean": Case(
        Advice.OWN_TOTALS,
        loop(
            'import torchmetrics\nmean, total, count = torchmetrics.MeanMetric().to("cuda"), 0, 0',
            "<<mean.update(loss.detach(), step + 1)"
            "|total, count = total + loss.detach().float() * (step + 1), count + step + 1>>",
            "result = <<mean.compute()|total / count>>",
        ),
        traced="",
    ),
    "binary scores": _metric(
        Advice.NO_VALIDATION, f'F1Score("binary"{_UNCHECKED})', "out[:, 0], y % 2", fixed=True
    ),
    "labels": _metric(
        Advice.NO_VALIDATION,
        f'Accuracy("multiclass", num_classes=4{_UNCHECKED})',
        "out.argmax(1), y",
        fixed=True,
    ),
    "a stored curve": _metric(
        Advice.NO_VALIDATION,
        f'AUROC("multiclass", num_classes=4{_UNCHECKED})',
        "out.detach(), y",
        fixed=True,
    ),
    "a function": Case(
        Advice.NO_VALIDATION,
        loop(
            "from torchmetrics.functional import recall",
            f'result = recall(out, x > 0, "multilabel", num_labels=4{_UNCHECKED})',
            "",
        ),
        fixed=True,
    ),
    "a macro average": Case(
        Advice.ONCE_AN_EPOCH,
        loop(
            """
            from torchmetrics.classification import MulticlassF1Score
            metric, kept = MulticlassF1Score(4).to("cuda"), []
            """,
            "<<metric.update(out, y)|kept.append(out.detach())>>",
            """
            <<|metric.update(torch.cat(kept), y.repeat(STEPS))>>
            result = metric.compute()
            """,
        ),
    ),
    "normalize": Case(
        Advice.NORMALIZE,
        loop(
            _IMAGES + "mean, std = [0.1, 0.2, 0.3], [0.4, 0.5, 0.6]\n"
            "<<|mean, std = images.new_tensor([mean, std]).view(2, 3, 1, 1)>>",
            "result = <<torchvision.transforms.functional.normalize(images, mean, std)"
            "|(images - mean) / std>>",
            "",
        ),
        traced="",
    ),
    "make_grid": Case(
        Advice.VALUE_RANGE,
        loop(
            _IMAGES + "from torchvision.utils import make_grid\nimages = images.round() * 2 - 1",
            "result = make_grid(images, normalize=True<<|, value_range=(-1, 1)>>)",
            "",
        ),
        traced="",
    ),
    "nms": Case(
        Advice.ONE_NMS,
        loop(
            """
            from torchvision.ops import batched_nms
            boxes, kept = torch.cumsum(x.abs(), 1), []
            """,
            "kept.append(<<batched_nms(boxes, out[:, 0], y % 2, 0.1) + 8 * step|out[:, 0]>>)",
            """
            images = torch.arange(STEPS, device="cuda").repeat_interleave(8)
            apart = 2 * images + y.repeat(STEPS) % 2
            kept = torch.cat(kept)
            <<|kept = batched_nms(boxes.repeat(STEPS, 1), kept, apart, 0.1)>>
            result = kept.sort().values
            """,
        ),
        traced="",
    ),
    "Adam with its counts on the GPU": Case(
        Advice.FUSED_ADAM,
        loop(
            """
            optimizer = torch.optim.Adam(model.parameters(), 0.1, <<foreach|fused>>=True)
            model(x).sum().backward()
            optimizer.step()
            for state in optimizer.state.values():
                state["step"] = state["step"].to("cuda")
            """,
        ),
        linted=False,
    ),
    "a fused optimizer": Case(
        Advice.FUSED,
        loop(
            """
            optimizer = torch.optim.AdamW(model.parameters(), 0.1, <<foreach|fused>>=True)
            scaler = torch.amp.GradScaler("cuda")
            """,
            update=_SCALED_UPDATE,
        ),
    ),
    **{
        f"a scaler with {name}": Case(
            Advice.BFLOAT16,
            loop(
                f"""
                optimizer = torch.optim.{name}(model.parameters(), 0.001, momentum=0.9)
                scaler = torch.amp.GradScaler("cuda", init_scale=256)
                """,
                update="""
                with torch.autocast("cuda", torch.<<float16|bfloat16>>):
                    loss = torch.nn.functional.cross_entropy(model(x), y)
                <<scaler.scale(loss)|loss>>.backward()
                <<scaler.step(optimizer), scaler.update()|optimizer.step()>>
                """,
            ),
            traced="",
            tolerance=0.005,
        )
        for name in ("RMSprop", "SGD")
    },
    "Accelerate's scaler": Case(
        Advice.BFLOAT16,
        loop(
            """
            import accelerate
            accelerator = accelerate.Accelerator(mixed_precision="<<fp16|bf16>>")
            optimizer = torch.optim.SGD(model.parameters(), 0.001)
            model, optimizer = accelerator.prepare(model, optimizer)
            """,
            update="accelerator.backward(model(x).mean())\noptimizer.step()",
        ),
        linted=False,
        traced="cuda",
        needs_gpu=True,
        tolerance=0.005,
    ),
    "the scale": Case(
        Advice.SCALE_LESS,
        loop(
            """
            optimizer = torch.optim.Adam(model.parameters(), fused=True)
            scaler = torch.amp.GradScaler("cuda")
            """,
            f"if {_SELDOM}:\n    print(scaler.get_scale())",
            update=_SCALED_UPDATE,
        ),
    ),
    "a plateau": Case(
        Advice.PLATEAU,
        loop(
            "plateau, losses = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer), []",
            "<<plateau.step|losses.append>>(loss.detach())",
            "<<|plateau.step(torch.stack(losses).mean())>>\nresult = model.weight",
        ),
    ),
    "objects": Case(
        Advice.SEND_TENSORS,
        loop(
            """
            import torch.distributed as dist
            backend = "gloo" if "cuda" == "cpu" else "nccl"
            dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
            steps = [torch.zeros(1, device="cuda")]
            """,
            "<<dist.all_gather_object(steps, step)|dist.all_gather(steps, x.new_full([1], step))>>",
            "result = int(steps[0])\ndist.destroy_process_group()",
        ),
    ),
    "a distribution": Case(
        Advice.NO_CHECKS,
        loop(
            "",
            "normal = torch.distributions.Normal(out, x.exp(), validate_args=<<True|False>>)",
            "result = normal.log_prob(x)",
        ),
        linted=False,
    ),
    "clipping": Case(
        Advice.NO_FINITE_CHECK,
        loop(
            "from torch.nn.utils import clip_grad_norm_",
            "result = clip_grad_norm_(model.parameters(), 0.1<<, error_if_nonfinite=True|>>)",
            "",
        ),
        linted=False,
    ),
    "a batch norm": Case(
        Advice.MOMENTUM,
        loop(
            'norm = torch.nn.BatchNorm1d(4, momentum=<<None|0.1>>).to("cuda")',
            "result = norm(out)",
            "",
        ),
        linted=False,
    ),
    "a causal mask": _attention(
        "TransformerEncoder(encoding, 1)", "x, causal<<|, is_causal=True>>"
    ),
    "another mask": _attention(
        "TransformerEncoder(encoding, 1)", "x, causal.T<<|, is_causal=False>>"
    ),
    "a decoder": _attention(
        "TransformerDecoder(decoding, 1)", "x, x, causal<<|, tgt_is_causal=True>>"
    ),
    "a Transformer": _attention(
        "Transformer(4, 1, 1, 1, 4, dropout=0)",
        "x, x, causal.T, causal<<|, src_is_causal=False, tgt_is_causal=True>>",
    ),
}
