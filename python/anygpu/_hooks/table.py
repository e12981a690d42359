"""Every change that anygpu makes to TensorFlow's and Keras's Python."""

from __future__ import annotations

from collections.abc import Callable

from anygpu._hooks import (
    call_costs,
    ctc,
    datasets,
    devices,
    dispatch,
    distribute,
    fallbacks,
    gpu_alias,
    gpu_paths,
    grappler,
    memory,
    named_variables,
    prefetching,
    recurrent,
    sessions,
    threads,
    variables,
    workers,
    xla,
)
from anygpu._hooks.conditions import before, keras_2_in, keras_3, named_xpu, since, warns_of_windows
from anygpu._hooks.patching import Hook, package_has

_TF = "tensorflow.python"
_CONTEXT = f"{_TF}.eager.context:Context"
_SESSION = f"{_TF}.client.session:BaseSession"
_FUNCTIONS = f"{_TF}.eager.polymorphic_function"
_OPERATORS = f"{_TF}.ops.tensor_math_operator_overrides"
_SLURM = f"{_TF}.distribute.cluster_resolver.slurm_cluster_resolver"
_PRIVATE_RNN = f"{_TF}.keras.layers.recurrent_v2"
_TRAINER = "keras.src.backend.tensorflow.trainer"
_BACKUP = "keras.src.callbacks.backup_and_restore:BackupAndRestore"


def _keras_2_modules(name: str) -> list[tuple[str, Callable[[], bool]]]:
    """Give a module of Keras 2 under each name that it has had, with the condition for that."""
    in_keras = [f"keras.{name}", f"keras.src.{name}"]
    return [(f"tf_keras.src.{name}", lambda: True), *((m, keras_2_in(m)) for m in in_keras)]


_KERAS_2_OPTIMIZERS = [
    ("tf_keras.src.optimizers.optimizer", lambda: True),
    ("keras.src.optimizers.optimizer", keras_2_in("keras.src")),
    ("keras.optimizers.optimizer", lambda: keras_2_in("keras")() and since(12)()),
    ("keras.optimizers.optimizer_experimental.optimizer", before(12)),
]

# fmt: off
HOOKS = (
    # XLA
    *(Hook(f"{_TF}.eager.execute:{name}", "op_name, num_outputs, inputs, attrs, ctx",
           xla.call_without_xla,
           "test_xla.py::test_a_compiled_function_runs_on_the_device", builds=True)
      for name in ("execute", "execute_with_cancellation")),
    Hook(f"{_SESSION}._extend_graph", "self",
         xla.give_sessions_what_only_xla_runs,
         "test_xla.py::test_what_only_xla_can_run_still_runs"),
    Hook(f"{_CONTEXT}.remove_function", "self, name",
         xla.remove_copies_with_their_function,
         "test_xla.py::test_a_functions_copy_goes_with_it"),
    Hook("tensorflow.compiler.tf2xla.ops.gen_xla_ops:pywrap_tfe", None,
         xla.send_xla_ops_down_the_slow_path,
         "test_xla.py::test_xlas_own_ops_run_on_the_cpu"),
    Hook(f"{_TF}.pywrap_tfe:TF_GetCompilerIr", None,
         xla.show_the_cpus_compiler_ir,
         "test_xla.py::test_the_compiler_ir_is_the_cpus"),

    # Paths that TensorFlow and Keras take once they see a GPU
    Hook(f"{_TF}.ops.ctc_ops:_ctc_loss_op_cudnn", "labels, logits",
         gpu_paths.compute_ctc_without_cudnn,
         "test_drop_in.py::test_a_program_gives_its_results_on_plain_tensorflow"),
    *(Hook(f"{_TF}.ops.{target}", signature,
           gpu_paths.fall_back_for_foreign_variants,
           "test_drop_in.py::test_a_program_gives_its_results_on_plain_tensorflow", builds=True)
      for target, signature in [("gen_math_ops:add_n", "inputs"),
                                ("gen_array_ops:zeros_like", "x")]),
    Hook(f"{_TF}.ops.gradients_util:_maybe_colocate_with",
         "op, gradient_uid, colocate_gradients_with_ops",
         gpu_paths.let_gradients_of_calls_use_the_cpu,
         "test_drop_in.py::test_a_program_gives_its_results_on_plain_tensorflow"),
    Hook("keras.src.trainers.trainer:BaseTrainer|Trainer._resolve_auto_jit_compile", "self",
         gpu_paths.leave_xla_off_by_default,
         "test_drop_in.py::test_a_program_gives_its_results_on_plain_tensorflow", keras_3),
    *(Hook(f"{module}:_BaseOptimizer.__init__", "self, name",
           gpu_paths.update_weights_without_xla,
           "test_drop_in.py::test_a_program_gives_its_results_on_plain_tensorflow", applies)
      for module, applies in _KERAS_2_OPTIMIZERS),
    *(Hook(f"{module}:_has_nchw_support", "",
           gpu_paths.transpose_channels_as_for_the_cpu,
           "test_drop_in.py::test_a_program_gives_its_results_on_plain_tensorflow", applies)
      for module, applies in _keras_2_modules("backend")),

    # Datasets
    Hook(f"{_TF}.data.util.structure:normalize_element", "element",
         datasets.keep_arrays_on_the_host,
         "test_datasets.py::test_a_dataset_may_be_larger_than_the_device"),
    *(Hook(f"{module}:_process_tensorlike", "inputs",
           datasets.keep_arrays_on_the_host,
           "test_datasets.py::test_a_dataset_may_be_larger_than_the_device", applies)
      for module, applies in _keras_2_modules("engine.data_adapter")),

    # The name GPU on a CUDA build
    *(Hook(f"{_CONTEXT}.{name}", "self, device_type",
           gpu_alias.list_xpus_as_gpus,
           "test_gpu_name.py::test_the_usual_preamble", named_xpu)
      for name in ("list_physical_devices", "list_logical_devices", "get_visible_devices")),
    Hook(f"{_CONTEXT}.set_visible_devices", "self, devices, device_type",
         gpu_alias.hide_xpus_as_gpus,
         "test_gpu_name.py::test_hiding_the_gpus_hides_ours", named_xpu),
    Hook(f"{_CONTEXT}.num_gpus", "self",
         gpu_alias.count_xpus_as_gpus,
         "test_gpu_name.py::test_the_usual_preamble", named_xpu),
    Hook(f"{_TF}.client.device_lib:list_local_devices", "",
         gpu_alias.list_local_xpus_twice,
         "test_gpu_name.py::test_the_usual_preamble", named_xpu),
    Hook(f"{_CONTEXT}.device", "self, name",
         gpu_alias.place_on_xpus,
         "test_gpu_name.py::test_the_usual_preamble", named_xpu),
    Hook(f"{_TF}.framework.ops:Graph.device", "self, device_name_or_function",
         gpu_alias.place_nodes_on_xpus,
         "test_gpu_name.py::test_the_usual_preamble", named_xpu),
    Hook(f"{_TF}.framework.ops:_EagerTensorBase._copy_nograd", "self, ctx, device_name",
         gpu_alias.copy_to_xpus,
         "test_gpu_name.py::test_the_usual_preamble", named_xpu),
    Hook(f"{_TF}.distribute.device_util:canonicalize", "d",
         gpu_alias.distribute_over_xpus,
         "test_gpu_name.py::test_the_usual_preamble", named_xpu),
    Hook(f"{_TF}.data.experimental.ops.prefetching_ops:_CopyToDeviceDataset.__init__",
         "self, input_dataset, target_device, source_device",
         prefetching.prefetch_on_the_cpu,
         "test_gpu_name.py::test_batches_are_prefetched_to_the_gpu", named_xpu),
    *(Hook(f"{_TF}.data.ops.multi_device_iterator_ops:{name}.__init__", "self, dataset, devices",
           prefetching.shard_on_the_cpu,
           "test_gpu_name.py::test_batches_for_an_xpu_take_no_remote_call", named_xpu)
      for name in ("MultiDeviceIterator", "OwnedMultiDeviceIterator")),
    Hook(f"{_TF}.ops.functional_ops:remote_call", "target, args, Tout, f",
         prefetching.call_the_source_directly,
         "test_gpu_name.py::test_batches_for_an_xpu_take_no_remote_call", named_xpu),
    Hook(f"{_TF}.data.ops.iterator_ops:OwnedIterator._next_internal", "self",
         prefetching.upload_batches,
         "test_gpu_name.py::test_batches_are_prefetched_to_the_gpu", named_xpu),
    Hook("tensorflow.lite.python.convert:convert", "",
         gpu_alias.convert_to_tflite_without_xpus,
         "test_recurrent_saving.py::test_a_saved_graph_runs_without_us_and_with_us", named_xpu),

    # Clusters
    Hook(f"{_TF}.grappler._pywrap_tf_optimizer:TF_OptimizeGraphSerialized|TF_OptimizeGraph", None,
         grappler.keep_clusters_out_of_saved_graphs,
         "test_hooks.py::test_clusters_are_suspended_while_a_program_runs_grappler"),

    # Threads
    Hook(f"{_TF}.pywrap_tfe:TFE_ContextOptionsSetRunEagerOpAsFunction", None,
         threads.run_eager_ops_directly,
         "test_threads.py::test_each_thread_gets_its_own_results"),

    # Devices
    Hook(f"{_CONTEXT}.get_device_details", "self, device",
         devices.name_devices,
         "test_plugin.py::test_a_second_load_changes_nothing_and_one_line_names_the_devices"),
    Hook(f"{_TF}.framework.config:logging", None,
         devices.drop_the_warning_that_windows_has_no_gpu,
         "windows/check_plugin.py::test_one_line_names_the_device", warns_of_windows),
    Hook(f"{_TF}.pywrap_tfe:TFE_ToDlpackCapsule", None,
         devices.refuse_dlpack,
         "test_hooks.py::test_dlpack_refuses_only_our_tensors"),
    Hook(f"{_TF}.pywrap_tfe:TFE_DlpackDevice", None,
         devices.refuse_dlpack,
         "test_hooks.py::test_dlpack_refuses_only_our_tensors", since(20)),

    # Memory
    Hook(f"{_CONTEXT}.get_memory_info", "self, dev",
         memory.report_memory,
         "test_hooks.py::test_memory_info_follows_a_tensor"),
    Hook(f"{_CONTEXT}.reset_memory_stats", "self, dev",
         memory.reset_peak_memory,
         "test_hooks.py::test_memory_info_follows_a_tensor"),
    Hook(f"{_CONTEXT}.set_logical_device_configuration", "self, dev, virtual_devices",
         memory.accept_memory_limits,
         "test_limits.py::test_logical_devices_have_limits_of_their_own"),
    Hook(f"{_CONTEXT}.config", "self",
         memory.apply_memory_limits,
         "test_limits.py::test_logical_devices_have_limits_of_their_own"),
    Hook(f"{_SESSION}.__init__", "self, target, graph, config",
         sessions.configure_sessions,
         "test_limits.py::test_a_session_keeps_to_its_fraction_and_exits_while_threads_run_it"),
    Hook(f"{_TF}.eager.core:_status_to_exception", "status",
         memory.explain_refused_copies,
         "test_limits.py::test_work_goes_on_after_a_full_device_a_fork_and_an_interrupt"),
    Hook(f"{_TF}.framework.constant_op:convert_to_eager_tensor", "value",
         memory.explain_refused_uploads,
         "test_limits.py::test_work_goes_on_after_a_full_device_a_fork_and_an_interrupt",
         builds=True),

    # The host's time for a step
    Hook("tensorflow.core.function.polymorphism.function_type:FunctionType.__hash__", "self",
         call_costs.hash_function_types_once,
         "test_hooks.py::test_equal_function_types_have_equal_hashes", since(14), builds=True),
    Hook(f"{_FUNCTIONS}.tracing_compilation:call_function", "args, kwargs, tracing_options",
         dispatch.remember_which_trace_takes_the_arguments,
         "test_function_calls.py::test_each_call_finds_the_trace_that_tensorflow_finds", since(16),
         builds=True),
    Hook(f"{_FUNCTIONS}.concrete_function:ConcreteFunction.captured_inputs",
         "self", call_costs.list_plain_captures_directly,
         "test_function_calls.py::test_captures_are_tensorflows", since(16), builds=True),
    Hook(f"{_FUNCTIONS}.concrete_function:ConcreteFunction._call_flat",
         "self, tensor_inputs, captured_inputs",
         named_variables.pass_no_variables_that_are_only_read,
         "test_named_variables.py::test_a_call_passes_and_reads_no_variable", since(19),
         builds=True),
    Hook(f"{_TF}.framework.constant_op:convert_to_eager_tensor", "value, ctx, dtype",
         call_costs.upload_arrays_without_a_copy,
         "test_hooks.py::test_a_tensor_never_shares_an_arrays_memory", since(14), builds=True),
    *(Hook(f"{_OPERATORS}:override_binary_operator.ops._EagerTensorBase.__{prefix}{stem}__", None,
           call_costs.for_operator(stem, prefix),
           "test_operators.py::test_results_and_errors_are_tensorflows", since(16), builds=True)
      for stem in call_costs.OPERATORS for prefix in ("", "r")),

    # fallbacks() and explain()
    Hook(f"{_TF}.pywrap_tfe:TFE_Py_FastPathExecute", None,
         fallbacks.watch_eager_fallbacks,
         "test_fallbacks.py::test_eager_ops_are_counted_by_dtype", builds=True),
    Hook(f"{_TF}.pywrap_tfe:TFE_Py_Execute", None,
         fallbacks.watch_calls,
         "test_fallbacks.py::test_nodes_of_functions_count_once_for_each_call", builds=True),
    Hook(f"{_SESSION}._do_run", "self, handle, target_list, fetch_list, feed_dict",
         fallbacks.watch_sessions,
         "test_fallbacks.py::test_a_session_counts_only_what_it_runs"),

    # Variables
    Hook(f"{_TF}.ops.gen_resource_variable_ops:var_handle_op", "dtype",
         variables.keep_foreign_variables_on_the_cpu,
         "test_variables.py::test_a_variable_that_the_device_cannot_compute_with_lives_on_the_cpu"),

    # Recurrent layers
    Hook("keras.src.backend.tensorflow.rnn:_is_gpu_available", "",
         recurrent.keras3.hide_the_device_from_cudnn,
         "test_recurrent.py::test_a_compiled_model_keeps_its_request_for_xla", keras_3),
    *(Hook(f"keras.src.layers:{layer}.inner_loop", "self, sequences, initial_state, mask, training",
           recurrent.keras3.fuse_recurrent_layers,
           "test_recurrent.py::test_a_program_gives_its_results_on_plain_tensorflow", keras_3)
      for layer in ("LSTM", "GRU")),
    *(Hook(f"{module}.{target}", signature, replacement,
           "test_recurrent.py::test_a_program_gives_its_results_on_plain_tensorflow", applies)
      for module, applies in _keras_2_modules("layers.rnn")
      for target, signature, replacement in (
          ("gru_lstm_utils:get_context_device_type", "",
           recurrent.keras2.keep_eager_layers_from_cudnn),
          ("gru_lstm_utils:generate_defun_backend", "unique_api_name, preferred_device, func",
           recurrent.keras2.fuse_traced_layers),
          ("lstm:standard_lstm", "inputs, init_h, init_c, kernel, recurrent_kernel, bias, mask",
           recurrent.keras2.fuse_eager_layers),
          ("gru:standard_gru", "inputs, init_h, kernel, recurrent_kernel, bias, mask",
           recurrent.keras2.fuse_eager_layers))),
    Hook(f"{_PRIVATE_RNN}:_get_context_device_type", "",
         recurrent.keras2.keep_eager_layers_from_cudnn,
         "test_recurrent.py::test_tensorflows_private_copy_of_keras_keeps_its_numbers",
         lambda: package_has(_PRIVATE_RNN)),
    Hook(f"{_TF}.framework.importer:_import_graph_def_internal", "graph_def",
         recurrent.gate_order.mark_gate_orders,
         "test_recurrent_gates.py::test_a_frozen_graph_keeps_its_order"),

    # The CTC loss with dense labels
    Hook(f"{_TF}.ops.ctc_ops:ctc_loss_and_grad",
         "logits, labels, label_length, logit_length, unique",
         ctc.fuse_dense_ctc_loss,
         "test_ctc.py::test_dense_labels_take_a_few_launches_and_no_wait"),

    # tf.distribute
    Hook(f"{_TF}.ops.nccl_ops:_apply_all_reduce", "reduction, tensors",
         distribute.reduce_without_nccl,
         "test_gpu_name.py::test_the_usual_preamble"),
    Hook(f"{_TF}.distribute.collective_all_reduce_strategy:CollectiveAllReduceExtended"
         "._initialize_local_devices", "self, cluster_resolver, worker_device",
         distribute.give_workers_xpus,
         "cluster/check_workers.py::test_two_workers_with_two_devices_each", named_xpu),
    Hook(f"{_TF}.distribute.mirrored_strategy:all_local_devices", "num_gpus",
         distribute.leave_small_gpus_out,
         "test_distribute.py::test_a_small_gpu_is_no_default_replica"),
    Hook(f"{_SLURM}:get_num_gpus", "",
         distribute.count_gpus_for_slurm,
         "cluster/check_slurm.py::test_two_tasks_train_as_one_device_does"),
    Hook(f"{_SLURM}:SlurmClusterResolver.cluster_spec", "self",
         distribute.divide_devices_among_slurm_tasks,
         "cluster/check_slurm.py::test_two_tasks_train_as_one_device_does"),

    # Keras on several workers
    Hook(f"{_TRAINER}:reduce_per_replica", "values, strategy, reduction",
         workers.reduce_metrics_over_workers,
         "cluster/check_workers.py::test_two_workers_with_two_devices_each", keras_3),
    Hook(f"{_TRAINER}:Trainer|TensorFlowTrainer._maybe_symbolic_build",
         "self, iterator, data_batch",
         workers.build_from_a_local_batch,
         "cluster/check_workers.py::test_two_workers_with_two_devices_each", keras_3),
    Hook(f"{_BACKUP}.on_train_begin", "self, logs",
         workers.resume_all_workers_alike,
         "cluster/check_workers.py::test_a_run_resumes_after_a_worker_is_killed", keras_3),
    Hook(f"{_BACKUP}._save_model", "self",
         workers.back_up_from_several_workers,
         "cluster/check_workers.py::test_the_second_copy_of_a_backup_is_written_and_used", keras_3),
    Hook(f"{_BACKUP}.on_train_end", "self, logs",
         workers.delete_the_backup_once,
         "cluster/check_workers.py::test_a_run_resumes_after_a_worker_is_killed", keras_3),
)
# fmt: on
