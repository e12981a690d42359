// Runs ops on tensors that have no memory, and keeps their work as one Graph and a HostProgram.
#pragma once

#include "engine/capture/derived_weights.h"
#include "engine/capture/handover.h"
#include "engine/capture/host_program.h"
#include "engine/capture/replay.h"

namespace anygpu {

// What tells one capture of the same ops from another, and the values that go with it.
struct Signature {
  // Takes the lock.
  Signature(Engine& engine, const Hash& ops, const Tensors& inputs);

  Hash key;
  // Whether results may take over the memory of inputs. `ops` must tell.
  bool hands_over = false;
  // Distinct.
  SharedStorages storages;
  // By input.
  std::vector<int> storage_of;
  // By storage: where `image` has its content, if it holds small integers that the host knows.
  std::vector<std::optional<size_t>> known;
  std::vector<std::byte> image;
};

// Its buffers are the signature's storages, then the new ones, and then the temporaries.
struct Captured {
  struct Result {
    int buffer;
    DType dtype;
    Layout layout;
  };
  // What a run leaves in a buffer that outlives it.
  struct Write {
    int buffer;
    DType written_as;
    // In the image, unless it is on the device.
    std::optional<size_t> host_offset;
  };

  // Its image starts with the signature's.
  HostProgram host;
  Schedule schedule;
  // Null if it derives too little from its weights.
  std::unique_ptr<DerivedWeights> derived;
  // The results and the upload, which each run allocates.
  std::vector<uint64_t> new_buffers;
  // Gets the host program's upload, if there is one.
  int upload_buffer = 0;
  std::vector<Write> writes;
  std::vector<Result> results;
  std::vector<Handover> handovers;
  int op_count = 0;
};

// What capture() throws where an op needs a value that only the device has, or is a fallback. It is
// no Error, since ops catch some of those.
struct CannotCapture {
  int op;
};

// Plans and compiles too. Call it without the lock.
Captured capture(Engine& engine, const Signature& signature, const Tensors& inputs, Body body,
                 const std::vector<int>& weights);

}  // namespace anygpu
