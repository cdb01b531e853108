"""What shows a library's objects where no model can: they are built from a name or a file."""

# A call with this keyword is one of a Hugging Face tokenizer or processor, which works on the host.
TOKENIZER_KEYWORD = "return_tensors"
# Fields of the outputs of Hugging Face models and their imitators.
OUTPUT_TENSORS = frozenset("last_hidden_state logits loss pooler_output".split())
# A call of a dotted name that starts with one of these gives a module.
MODEL_MAKERS = ("timm.create_model", "torchvision.models.")
