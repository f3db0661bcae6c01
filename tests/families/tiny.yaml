# What makes any family's default config tiny. A family takes the keys that its config class has.
every family:
  {vocab_size: 384, vocab_size_per_layer_input: 384, pad_token_id: 0, bos_token_id: 1, eos_token_id: 2,
   hidden_size: 64, intermediate_size: 96, num_hidden_layers: 4, max_position_embeddings: 1024,
   num_attention_heads: 4, num_key_value_heads: 2, head_dim: 16, n_positions: 1024,
   num_experts: 4, num_local_experts: 4, n_routed_experts: 4, num_experts_per_tok: 2,
   n_shared_experts: 1, n_group: 1, topk_group: 1, first_k_dense_replace: 1, moe_intermediate_size: 32,
   shared_expert_intermediate_size: 32, shared_intermediate_size: 32,
   kv_lora_rank: 32, q_lora_rank: 32, qk_rope_head_dim: 16, qk_nope_head_dim: 16, v_head_dim: 16,
   index_n_heads: 32, index_head_dim: 32, index_topk: 16,
   linear_key_head_dim: 32, linear_value_head_dim: 32, linear_num_key_heads: 2, linear_num_value_heads: 4,
   mamba_n_heads: 8, mamba_d_head: 16, mamba_d_state: 32, mamba_chunk_size: 16, state_size: 32, chunk_size: 16,
   hidden_size_per_layer_input: 16}

vision towers:
  {hidden_size: 32, intermediate_size: 32, num_hidden_layers: 1, depth: 1, embed_dim: 32, head_dim: 16,
   num_attention_heads: 2, num_heads: 2, image_size: 28, patch_size: 14, out_hidden_size: 64,
   num_position_embeddings: 16, vision_output_dim: 32, projector_input_dim: 32, projector_output_dim: 32}

# What a family needs besides: for its language model, and under `outer` for a multimodal config.
families:
  afmoe: {sliding_window: 16}
  bailing_hybrid: {num_key_value_heads: 4, group_norm_size: 2, layer_group_size: 2}
  cohere2: {sliding_window: 16}
  dbrx:
    {attn_config: {kv_n_heads: 2, clip_qkv: 8.0, rope_theta: 10000.0},
     ffn_config: {ffn_hidden_size: 96, moe_num_experts: 4, moe_top_k: 2}}
  deepseek_v2:
    {num_key_value_heads: 4, rope_parameters: {rope_type: yarn, factor: 40, beta_fast: 32, beta_slow: 1,
     mscale: 0.707, mscale_all_dim: 0.707, original_max_position_embeddings: 16}}
  deepseek_v3: &latent {num_key_value_heads: 4}
  deepseek_v32: *latent
  ernie4_5_moe: {moe_num_experts: 4, moe_k: 2}
  exaone4: {sliding_window: 16}
  exaone_moe: {sliding_window: 16, head_dim: 16, is_moe_layer: [false, true, true, true]}
  falcon_h1: {mamba_d_ssm: 128}
  gemma2: {sliding_window: 16}
  gemma3: {sliding_window: 16, sliding_window_pattern: 2, hidden_size: 96, outer: {mm_tokens_per_image: 4}}
  gemma3_text: {sliding_window: 16, sliding_window_pattern: 2, hidden_size: 96}
  gemma3n_text:
    {sliding_window: 16, num_kv_shared_layers: 2, laurel_rank: 8, activation_sparsity_pattern: [0.95, 0.95, 0.0, 0.0],
     layer_types: &alternating [sliding_attention, full_attention, sliding_attention, full_attention]}
  gemma4: &gemma4 {sliding_window: 16, global_head_dim: 32, layer_types: *alternating}
  gemma4_text: *gemma4
  gemma4_unified: *gemma4
  glm4_moe_lite: *latent
  glm_moe_dsa: {num_key_value_heads: 4, topk_method: noaux_tc, scoring_func: sigmoid, moe_layer_freq: 1}
  gpt_bigcode: {n_inner: 96}
  gpt_neox: {intermediate_size: 256}
  gpt_oss: {sliding_window: 16}
  gptj: {rotary_dim: 8}
  granitemoehybrid: {layer_types: [mamba, mamba, attention, mamba]}
  hunyuan_v1_dense: {rope_parameters: {rope_type: dynamic, alpha: 1000.0, factor: 1.0, rope_theta: 10000.0}}
  jamba: {attn_layer_period: 2, attn_layer_offset: 1, use_mamba_kernels: false}
  kimi_k25: *latent
  kimi_linear: {num_key_value_heads: 4, q_lora_rank: null, rope_theta: 10000.0, first_k_dense_replace: 1,
     linear_attn_config: {head_dim: 32, num_heads: 2, short_conv_kernel_size: 4, kda_layers: [1, 2, 3], full_attn_layers: [4]}}
  laguna: {sliding_window: 16, layer_types: *alternating}
  lfm2: {full_attn_idxs: [2], block_multiple_of: 32}
  lfm2_moe: {layer_types: [conv, conv, full_attention, conv]}
  llama4: &llama4 {num_experts_per_tok: 1, intermediate_size_mlp: 96, attention_chunk_size: 16, floor_scale: 16}
  llama4_text: *llama4
  longcat_flash:
    {num_layers: 2, num_key_value_heads: 4, ffn_hidden_size: 96, expert_ffn_hidden_size: 32, moe_topk: 2,
     zero_expert_num: 2, qk_head_dim: 32, attention_method: MLA, zero_expert_type: identity,
     mla_scale_q_lora: true, mla_scale_kv_lora: true}
  mamba: {intermediate_size: 128}
  falcon_mamba: {intermediate_size: 128}
  mamba2: {num_heads: 8, n_groups: 2}
  mellum: {sliding_window: 16, layer_types: *alternating}
  mimo_v2_flash:
    {sliding_window_size: 16, head_dim: 24, hybrid_layer_pattern: [0, 1, 1, 1], moe_layer_freq: [0, 1, 1, 1],
     add_swa_attention_sink_bias: true, add_full_attention_sink_bias: false, n_shared_experts: null,
     topk_method: noaux_tc, scoring_func: sigmoid, layernorm_epsilon: 1.0e-5, rope_theta: 5000000.0,
     swa_rope_theta: 10000.0, swa_num_attention_heads: 4, swa_num_key_value_heads: 4, swa_head_dim: 24,
     swa_v_head_dim: 16, partial_rotary_factor: 0.334}
  minicpm3:
    {num_key_value_heads: 4, rope_parameters: {rope_type: longrope, original_max_position_embeddings: 1024,
     short_factor: &factors [1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5], long_factor: *factors}}
  minimax_m3_vl: {dense_intermediate_size: 96, rotary_dim: 8, index_block_size: 4, index_topk_blocks: 2, index_n_heads: 2,
     rope_parameters: {rope_type: default, rope_theta: 5000000.0, partial_rotary_factor: 0.5},
     layer_types: [full_attention, minimax_m3_sparse, minimax_m3_sparse, minimax_m3_sparse], outer: {projector_hidden_size: 32}}
  ministral: {sliding_window: 16, layer_types: *alternating}
  mistral: {sliding_window: 16}
  mistral4: {num_key_value_heads: 4, head_dim: 32}
  muse_glimmer: {sliding_window: 16, outer: {projector_hidden_size: 32, out_hidden_size: 128}}
  nemotron_h: {mamba_num_heads: 8, mamba_head_dim: 16, ssm_state_size: 32, n_groups: 2, moe_shared_expert_intermediate_size: 32}
  olmo_hybrid: {linear_num_value_heads: 2}
  olmo3: {sliding_window: 16}
  phimoe:
    {attention_bias: true, lm_head_bias: true, rope_parameters: {rope_type: longrope, short_factor: *factors,
     long_factor: *factors, short_mscale: 1.2, long_mscale: 1.2, original_max_position_embeddings: 512}}
  qwen2_5_vl: &mrope {rope_parameters: {rope_type: default, mrope_section: [4, 2, 2]}}
  qwen2_vl: *mrope
  qwen3_vl: *mrope
  qwen3_vl_moe: *mrope
  recurrent_gemma: {attention_window_size: 16, num_key_value_heads: 1}
  solar_open: {intermediate_size: 96, first_k_dense_replace: 0, partial_rotary_factor: 1.0}
