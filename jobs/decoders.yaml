# Two decoders, each read in six ways: at three sites, with three poolings and with two spacings.
# See docs/decoders.md. The sites and poolings of one model come from one pass over the text.
models:
  smollm2: HuggingFaceTB/SmolLM2-135M-Instruct
  smollm2 attention: {model: HuggingFaceTB/SmolLM2-135M-Instruct, site: attention}
  smollm2 mlp: {model: HuggingFaceTB/SmolLM2-135M-Instruct, site: mlp}
  smollm2 first: {model: HuggingFaceTB/SmolLM2-135M-Instruct, pooling: first}
  smollm2 last: {model: HuggingFaceTB/SmolLM2-135M-Instruct, pooling: last}
  smollm2 natural: {model: HuggingFaceTB/SmolLM2-135M-Instruct, spacing: natural}
  gpt2: openai-community/gpt2
  gpt2 attention: {model: openai-community/gpt2, site: attention}
  gpt2 mlp: {model: openai-community/gpt2, site: mlp}
  gpt2 first: {model: openai-community/gpt2, pooling: first}
  gpt2 last: {model: openai-community/gpt2, pooling: last}
  gpt2 natural: {model: openai-community/gpt2, spacing: natural}
treebank: UD_English-EWT@2.6
layers: [4, 6, 8, 10, 12]
seeds: 1
probes: dep_distance
