"""For each program, the edits that follow the first entry of its report, and nothing else."""

from typing import NamedTuple


class NextStep(NamedTuple):
    title: str
    says: list  # what that entry must say
    edits: dict  # as in the catalogue


def before(anchor, *lines):
    return {anchor: "\n".join([*lines, anchor])}


GRAPH = "make_graphed_callables"
INDICES = {f"arange({size})": f"arange({size}, device=0)" for size in "BH"}
NEXT_STEPS = {
    "mnist": NextStep(
        "More workers",
        ["`num_workers="],
        {"mnist/main.py": {"'num_workers': 1": "'num_workers': 5"}},
    ),
    "words": NextStep(
        "A CUDA graph",
        [GRAPH],
        {
            "word_language_model/main.py": before(
                "    for batch, i in enumerate(",
                f"    torch.cuda.{GRAPH}(model, (get_batch(train_data, 0)[0].clone(), hidden))",
            )
        },
    ),
    "cifar": NextStep(
        "A CUDA graph",
        [GRAPH],
        {
            "main.py": before(
                "if args.resume:",
                f"torch.cuda.{GRAPH}(net.module, (torch.ones(128, 3, 32, 32).cuda(),))",
            )
        },
    ),
    "acgan": NextStep(
        "CUDA graphs",
        [GRAPH],
        {
            "implementations/acgan/acgan.py": {
                **before(
                    "def sample_image(",
                    "shape = opt.batch_size, opt.channels, opt.img_size, opt.img_size",
                    "noise = torch.ones(opt.batch_size, opt.latent_dim).cuda()",
                    "judges = [",
                    f"    torch.cuda.{GRAPH}(",
                    "        nn.Sequential(discriminator),",
                    "        (torch.ones(shape, device='cuda', requires_grad=not turn),),",
                    "    )",
                    "    for turn in range(3)",
                    "]",
                    "draw = generator.forward",
                    f"torch.cuda.{GRAPH}(generator, (noise, noise[:, 0].long()))",
                ),
                "discriminator(gen_imgs)": "judges[0](gen_imgs)",
                "discriminator(real_imgs)": "judges[1](real_imgs)",
                "discriminator(gen_imgs.detach())": "judges[2](gen_imgs.detach())",
                "generator(z, labels)": "draw(z, labels)",
            }
        },
    ),
    "adder": NextStep(
        "A CUDA graph",
        [GRAPH],
        {
            "mingpt/trainer.py": before(
                "            logits, self.loss = model(x, y)",
                f"            if not self.iter_num: torch.cuda.{GRAPH}(model, (x, y))",
            )
        },
    ),
    "nerf": NextStep(
        "A fused Adam",
        ["`fused=True`"],
        {"run_nerf.py": {"betas=(0.9, 0.999)": "betas=(0.9, 0.999), fused=True"}},
    ),
    "retinanet": NextStep(
        "A tensor made on the GPU",
        ["torch.ones(classification.shape)", "`device=`"],
        {
            "retinanet/losses.py": {
                "ones(classification.shape)": "ones(classification.shape, device=0)"
            }
        },
    ),
    "detr": NextStep(
        "Padding to fixed sizes",
        ["pad the inputs"],
        {
            "util/misc.py": before(
                "        batch_shape = [len(tensor_list)] + max_size",
                "        max_size[1:] = [-(-side // 448) * 448 for side in max_size[1:]]",
            )
        },
    ),
    "nanogpt": NextStep(
        "A CUDA graph",
        [GRAPH],
        {
            "train.py": before(
                "local_iter_num = 0 ",
                "with torch.autocast('cuda', ptdtype, cache_enabled=False):",
                f"    torch.cuda.{GRAPH}(model, (X, Y))",
            )
        },
    ),
    "informer": NextStep(
        "A CUDA graph, and the waits that block it",
        [GRAPH, "torch.arange(B)"],
        {
            "models/attn.py": {
                **INDICES,
                "(L_Q, sample_k))": "(L_Q, sample_k), device=0)",
                "arange(L_Q)": "arange(L_Q, device=0)",
            },
            "utils/masking.py": {
                **INDICES,
                "dtype=torch.bool)": "dtype=torch.bool, device=device)",
            },
            "exp/exp_informer.py": {
                ".float().to(self.device)": ".float().to(self.device, non_blocking=True)",
                **before(
                    "        # encoder - decoder",
                    "        if 'forward' not in vars(self.model):",
                    "            inputs = batch_x, batch_x_mark, dec_inp, batch_y_mark",
                    f"            torch.cuda.{GRAPH}(self.model, inputs, allow_unused_input=True)",
                ),
            },
        },
    ),
    "cifar100": NextStep(
        "A CUDA graph",
        [GRAPH],
        {
            "train.py": before(
                "    #create checkpoint folder",
                f"    torch.cuda.{GRAPH}(net, (torch.ones(128, 3, 32, 32).cuda(),))",
            )
        },
    ),
    "sasrec": NextStep(
        "More workers of its own",
        ["result_queue.get()", "more workers"],
        {"python/main.py": {"n_workers=3": "n_workers=6"}},
    ),
    "pointnet": NextStep(
        "No mask in a loop",
        ["distance[mask] = dist[mask]"],
        {
            "models/pointnet2_utils.py": {
                "distance[mask] = dist[mask]": "distance = torch.where(mask, dist, distance)"
            }
        },
    ),
}
