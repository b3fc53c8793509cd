// Times one primitive in oneDNN at its best: weights in the layout that oneDNN picks and packed
// beforehand, scratchpad owned by the library, random data, warm caches.
// Usage: time_primitive op=conv dir=fwd dt=f32 n=1 ic=64 ...   (compare.py writes these arguments)
// Prints "<median microseconds> <implementation>". OMP_NUM_THREADS sets the thread count.
#include <oneapi/dnnl/dnnl.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <random>
#include <string>
#include <vector>

using namespace dnnl;
using Type = memory::data_type;
using Tag = memory::format_tag;
using Desc = memory::desc;
using Clock = std::chrono::steady_clock;

static const engine cpu(engine::kind::cpu, 0);
static std::map<std::string, std::string> options;

static long number(const std::string& key) { return std::stol(options.at(key)); }
static bool is(const std::string& key, const std::string& value) { return options[key] == value; }

struct Types {
  Type src, weights, dst;
};

static Types types() {
  if (is("dt", "int8")) return {Type::u8, Type::s8, Type::u8};
  if (is("dt", "bf16")) return {Type::bf16, Type::bf16, Type::bf16};
  return {Type::f32, Type::f32, Type::f32};
}

static memory random_memory(const Desc& desc, stream& queue) {
  const auto dims = desc.get_dims();
  memory::dims strides(dims.size(), 1);
  for (int i = int(dims.size()) - 2; i >= 0; --i) strides[i] = strides[i + 1] * dims[i + 1];
  memory plain(Desc(dims, Type::f32, strides), cpu), packed(desc, cpu);
  const bool integer = desc.get_data_type() == Type::u8 || desc.get_data_type() == Type::s8;
  static std::minstd_rand bits(1);
  std::uniform_real_distribution<float> value(integer ? -60 : -2, integer ? 60 : 2);
  auto* data = static_cast<float*>(plain.get_data_handle());
  std::generate_n(data, dims[0] * strides[0], [&] { return value(bits); });
  reorder(plain, packed).execute(queue, plain, packed);
  queue.wait();
  return packed;
}

// Forward convolutions and inner products carry a bias; int8 also has per-channel weight scales.
static primitive_attr attributes(int channel_mask) {
  primitive_attr attr;
  post_ops ops;
  if (is("post", "relu")) ops.append_eltwise(algorithm::eltwise_relu, 0, 0);
  if (is("post", "gelu_erf")) ops.append_eltwise(algorithm::eltwise_gelu_erf, 0, 0);
  if (is("post", "sum")) ops.append_sum();
  attr.set_post_ops(ops);
  if (is("dt", "int8")) attr.set_scales_mask(DNNL_ARG_WEIGHTS, channel_mask);
  return attr;
}

static primitive_desc convolution() {
  const long n = number("n"), g = number("g"), ic = number("ic"), oc = number("oc"), ih = number("ih"), k = number("k"),
             s = number("s"), p = number("p"), oh = (ih + 2 * p - k) / s + 1;
  const auto t = types();
  const Desc src({n, ic, ih, ih}, t.src, Tag::nhwc), dst({n, oc, oh, oh}, t.dst, Tag::nhwc);
  const Desc weights(g == 1 ? memory::dims{oc, ic, k, k} : memory::dims{g, oc / g, ic / g, k, k}, t.weights, Tag::any);
  const Desc bias({oc}, Type::f32, Tag::a);
  const auto alg = algorithm::convolution_auto;
  if (is("dir", "fwd"))
    return convolution_forward::primitive_desc(cpu, prop_kind::forward_inference, alg, src, weights, bias, dst, {s, s},
                                               {p, p}, {p, p}, attributes(g == 1 ? 1 : 3));
  const convolution_forward::primitive_desc hint(cpu, prop_kind::forward_training, alg, src, weights, dst, {s, s},
                                                 {p, p}, {p, p});
  if (is("dir", "bwd_d"))
    return convolution_backward_data::primitive_desc(cpu, alg, src, weights, dst, {s, s}, {p, p}, {p, p}, hint);
  return convolution_backward_weights::primitive_desc(cpu, alg, src, weights, dst, {s, s}, {p, p}, {p, p}, hint);
}

// oneDNN has two primitives for a fully-connected layer; compare.py times both and keeps the faster.
static primitive_desc fully_connected() {
  const long m = number("m"), n = number("n"), k = number("k");
  const auto t = types();
  const Desc src({m, k}, t.src, Tag::ab), dst({m, n}, t.dst, Tag::ab);
  if (is("op", "matmul"))
    return matmul::primitive_desc(cpu, src, Desc({k, n}, t.weights, Tag::any), Desc({1, n}, Type::f32, Tag::ab), dst,
                                  attributes(2));
  return inner_product_forward::primitive_desc(cpu, prop_kind::forward_inference, src,
                                               Desc({n, k}, t.weights, Tag::any), Desc({n}, Type::f32, Tag::a), dst,
                                               attributes(1));
}

static primitive_desc eltwise() {
  const Desc data({number("m"), number("n")}, types().src, Tag::ab);
  const auto alg = is("alg", "logistic")   ? algorithm::eltwise_logistic
                   : is("alg", "gelu_erf") ? algorithm::eltwise_gelu_erf
                                           : algorithm::eltwise_gelu_tanh;
  const eltwise_forward::primitive_desc forward(cpu, prop_kind::forward_training, alg, data, data, 0.f, 0.f);
  if (is("dir", "fwd")) return forward;
  return eltwise_backward::primitive_desc(cpu, alg, data, data, data, 0.f, 0.f, forward);
}

static std::unordered_map<int, memory> arguments(const primitive_desc& pd, stream& queue) {
  std::unordered_map<int, memory> args;
  for (int arg : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST, DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_WEIGHTS,
                  DNNL_ARG_DIFF_DST}) {
    const Desc desc = pd.query_md(query::exec_arg_md, arg);
    if (!desc.is_zero()) args[arg] = random_memory(desc, queue);
  }
  if (is("dt", "int8")) {
    const long channels = number(is("op", "conv") ? "oc" : "n");
    memory scales(Desc({channels}, Type::f32, Tag::a), cpu);
    std::fill_n(static_cast<float*>(scales.get_data_handle()), channels, 1e-3f);
    args[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] = scales;
  }
  return args;
}

static std::vector<double> sample(const primitive& op, const std::unordered_map<int, memory>& args, stream& queue,
                                  double seconds) {
  std::vector<dnnl_exec_arg_t> flat;  // the C call, so that no map is walked per run
  for (const auto& [arg, mem] : args) flat.push_back({arg, mem.get()});
  std::vector<double> micros;
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  while (micros.size() < 3 || Clock::now() < end) {
    const auto start = Clock::now();
    error::wrap_c_api(dnnl_primitive_execute(op.get(), queue.get(), int(flat.size()), flat.data()), "execute");
    queue.wait();
    micros.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::sort(micros.begin(), micros.end());
  return micros;
}

int main(int argc, char** argv) try {
  for (int i = 1; i < argc; ++i) {
    const std::string arg = argv[i];
    options[arg.substr(0, arg.find('='))] = arg.substr(arg.find('=') + 1);
  }
  const primitive_desc pd = is("op", "conv") ? convolution() : is("op", "eltwise") ? eltwise() : fully_connected();
  stream queue(cpu);
  const primitive op(pd);
  const auto args = arguments(pd, queue);
  sample(op, args, queue, 0.03);
  const auto micros = sample(op, args, queue, 0.1);
  std::printf("%.3f %s\n", micros[micros.size() / 2], pd.impl_info_str());
} catch (const std::exception& failure) {
  const auto* refusal = dynamic_cast<const error*>(&failure);
  if (refusal && refusal->status == dnnl_unimplemented) return std::puts("inf none") < 0;
  std::fprintf(stderr, "time_primitive: %s\n", failure.what());
  return 1;
}
