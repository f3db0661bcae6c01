# The settings of well-known models, as their config.json on the Hub spells them, at tiny sizes.
# Each is laid over its family's entry in tiny.yaml. Windows are 16 tokens long.
Llama 3.2:
  {family: llama, rope_theta: 500000.0, tie_word_embeddings: true, rope_scaling: &llama3
   {rope_type: llama3, factor: 8.0, low_freq_factor: 1.0, high_freq_factor: 4.0, original_max_position_embeddings: 16}}
Qwen2.5: {family: qwen2, rope_theta: 1000000.0, sliding_window: 16, use_sliding_window: false, max_window_layers: 2}
Qwen2.5 with YaRN: {family: qwen2, rope_scaling: &yarn {type: yarn, factor: 4.0, original_max_position_embeddings: 16}}
Qwen3: {family: qwen3, head_dim: 32, rope_theta: 1000000.0, tie_word_embeddings: true}
Qwen3 MoE with YaRN: {family: qwen3_moe, head_dim: 32, norm_topk_prob: true, mlp_only_layers: [], rope_scaling: *yarn}
Qwen3-Next: {family: qwen3_next, head_dim: 32, full_attention_interval: 4, partial_rotary_factor: 0.25, rope_theta: 10000000.0}
Qwen3.5 4B: &qwen35
  {family: qwen3_5, head_dim: 32, full_attention_interval: 4, attn_output_gate: true, mtp_num_hidden_layers: 1,
   layer_types: [linear_attention, linear_attention, linear_attention, full_attention],
   rope_parameters: {rope_type: default, rope_theta: 10000000.0, partial_rotary_factor: 0.25, mrope_interleaved: true,
   mrope_section: [2, 1, 1]}, tie_word_embeddings: true, outer: {tie_word_embeddings: true}}
Qwen3.5 MoE: {<<: *qwen35, family: qwen3_5_moe, tie_word_embeddings: false, outer: {tie_word_embeddings: false}}
Gemma: {family: gemma, hidden_act: gelu}
Gemma 2: {family: gemma2, head_dim: 32, query_pre_attn_scalar: 24, hidden_act: gelu_pytorch_tanh}
Gemma 3:
  {family: gemma3, query_pre_attn_scalar: 24, rope_theta: 1000000.0, rope_local_base_freq: 10000.0,
   rope_scaling: {rope_type: linear, factor: 8.0}}
Gemma 4 E2B:
  {family: gemma4, num_kv_shared_layers: 2, use_double_wide_mlp: true, final_logit_softcapping: 30.0}
Gemma 4 31B: &gemma4
  {family: gemma4, hidden_size_per_layer_input: 0, attention_k_eq_v: true, num_global_key_value_heads: 1,
   use_bidirectional_attention: vision, final_logit_softcapping: 30.0}
Gemma 4 MoE: {<<: *gemma4, enable_moe_block: true, top_k_experts: 2}
Mistral v0.3: {family: mistral, sliding_window: null, rope_theta: 1000000.0}
Ministral 8B: {family: mistral, layer_types: [full_attention, sliding_attention, sliding_attention, sliding_attention]}
Ministral 3:
  {family: mistral3, model_type: ministral3, tie_word_embeddings: true, rope_parameters: {<<: *yarn, rope_type: yarn,
   rope_theta: 1000000.0, mscale: 1.0, mscale_all_dim: 1.0, llama_4_scaling_beta: 0.1}}
Mistral Small 3.1: {family: mistral3, sliding_window: null, outer: {tie_word_embeddings: false}}
Phi-3.5:
  {family: phi3, sliding_window: 262144, original_max_position_embeddings: 24, rope_scaling:
   {type: longrope, short_factor: [1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.7], long_factor: [1, 4, 7, 10, 13, 16, 19, 22]}}
Phi-4-mini:
  {family: phi3, partial_rotary_factor: 0.75, tie_word_embeddings: true, original_max_position_embeddings: 32,
   rope_scaling: {type: longrope, short_factor: [1, 1, 1, 1, 1, 1], long_factor: [1, 4, 7, 10, 13, 16]}}
OLMo 3: {family: olmo3, rope_theta: 500000.0, rope_scaling: {<<: *yarn, rope_type: yarn, attention_factor: 1.21}}
Granite 4 H: &granite
  {family: granitemoehybrid, embedding_multiplier: 12.0, attention_multiplier: 0.0625, residual_multiplier: 0.22,
   logits_scaling: 2.0, tie_word_embeddings: true, position_embedding_type: nope}
Granite 4 Micro:
  {<<: *granite, layer_types: [attention, attention, attention, attention], position_embedding_type: rope,
   num_local_experts: 0, num_experts_per_tok: 0, shared_intermediate_size: 96}
gpt-oss: {family: gpt_oss, rope_theta: 150000, rope_scaling: {<<: *yarn, rope_type: yarn, factor: 32.0, truncate: false,
   original_max_position_embeddings: 512}}
LFM2: {family: lfm2, block_dim: 64, block_ff_dim: 96, rope_theta: 1000000.0}
Command R7B: {family: cohere2, sliding_window_pattern: 4, logit_scale: 0.25}
DeepSeek-V3:
  {family: deepseek_v3, n_routed_experts: 8, n_group: 2, scoring_func: sigmoid, topk_method: noaux_tc,
   rope_scaling: {<<: *yarn, factor: 40, mscale: 1.0, mscale_all_dim: 1.0}}
Pythia: {family: gpt_neox, rotary_pct: 0.25, rotary_emb_base: 10000}
GPT-NeoX-20B: {family: gpt_neox, hidden_act: gelu_fast}
StarCoder2: {family: starcoder2, sliding_window: 16}
Falcon-H1 34B:
  {family: falcon_h1, mamba_n_groups: 2, mamba_rms_norm: true, mamba_norm_before_gate: false, key_multiplier: 0.39,
   attention_out_multiplier: 0.94, embedding_multiplier: 5.66, lm_head_multiplier: 0.5, mlp_multipliers: [0.88, 0.59],
   ssm_in_multiplier: 1.25, ssm_out_multiplier: 0.24, ssm_multipliers: [0.35, 0.25, 0.35, 0.5, 0.35]}
Nemotron-H: {family: nemotron_h, hybrid_override_pattern: M-*-}
Nemotron 3: {family: nemotron_h, hybrid_override_pattern: ME*E, routed_scaling_factor: 2.5}
Apertus: {family: apertus, rope_scaling: *llama3, mlp_bias: false, post_norm: false, qk_norm: true}
EXAONE 4 1.2B:
  {family: exaone4, rope_scaling: *llama3, sliding_window: null, sliding_window_pattern: null,
   layer_types: [full_attention, full_attention, full_attention, full_attention]}
EXAONE 4 32B:
  {family: exaone4, rope_scaling: *llama3, sliding_window_pattern: LLLG,
   layer_types: [sliding_attention, sliding_attention, sliding_attention, full_attention]}
Llama 4: {family: llama4, no_rope_layers: [], rope_scaling: {<<: *llama3, factor: 16.0, high_freq_factor: 1.0}}
