//! What the functions of the CUDA and HIP runtimes and of the C and C++ libraries do to their caller.

use std::sync::LazyLock;

use foldhash::HashMap;

/// How many bytes a function writes through a pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Fixed(u16),
    /// As many as this argument says.
    Argument(usize),
    Unbounded,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known {
    Register,
    Push,
    Pop,
    GetKernel,
    /// Takes the kernel, the grid, the block, the arguments and the shared bytes.
    Launch,
    Cooperative,
    /// Takes a `cudaLaunchConfig_t` and the kernel.
    LaunchEx,
    GraphNode,
    /// Can launch any kernel whose address it gets.
    OtherLaunch,
    /// Can change a launch that a graph has captured.
    EditsLaunch,
    /// Takes a kernel, an attribute and its value.
    SetAttribute,
    DeviceProperties,
    DeviceAttribute,
    /// Tells a kernel's limits, by which its caller may pick a block size.
    Attributes,
    NoReturn,
    Fill,
    Copy,
    /// Writes only through these arguments, keeps no pointer, and launches none of our kernels.
    Writes(&'static [(usize, Length)]),
}

use Known::*;
use Length::*;

impl Known {
    pub fn launches(self) -> bool {
        matches!(
            self,
            Push | Launch | Cooperative | LaunchEx | GraphNode | OtherLaunch | EditsLaunch
        )
    }
}

/// Names are separated by spaces, and a final `*` matches any ending.
const TABLE: &[(Known, &str)] = &[
    (Register, "__cudaRegisterFunction __hipRegisterFunction"),
    (
        Push,
        "__cudaPushCallConfiguration __hipPushCallConfiguration",
    ),
    (Pop, "__cudaPopCallConfiguration __hipPopCallConfiguration"),
    (GetKernel, "__cudaGetKernel"),
    (
        Launch,
        "cudaLaunchKernel __cudaLaunchKernel hipLaunchKernel hipExtLaunchKernel",
    ),
    (
        Cooperative,
        "cudaLaunchCooperativeKernel hipLaunchCooperativeKernel",
    ),
    (LaunchEx, "cudaLaunchKernelExC"),
    (GraphNode, "cudaGraphAddKernelNode"),
    (
        OtherLaunch,
        "cudaLaunch cudaLaunchCooperativeKernelMultiDevice cudaGraphAddNode cuLaunch \
         cuLaunchKernel cuLaunchKernelEx cuLaunchCooperativeKernel \
         cuLaunchCooperativeKernelMultiDevice cuLaunchGrid cuLaunchGridAsync \
         cuGraphAddKernelNode cuGraphAddNode hipLaunchKernelExC hipLaunchByPtr hipDrvLaunchKernelEx \
         hipModuleLaunchKernel hipModuleLaunchCooperativeKernel hipLaunchCooperativeKernelMultiDevice \
         hipExtLaunchMultiKernelMultiDevice hipGraphAddKernelNode hipGraphAddNode",
    ),
    (
        EditsLaunch,
        "cudaGraphKernelNodeSetParams cudaGraphExecKernelNodeSetParams cudaGraphNodeSetParams \
         cudaGraphExecNodeSetParams cuGraphKernelNodeSetParams cuGraphExecKernelNodeSetParams \
         cuGraphNodeSetParams cuGraphExecNodeSetParams cudaConfigureCall hipConfigureCall \
         hipGraphKernelNodeSetParams hipGraphExecKernelNodeSetParams hipGraphNodeSetParams \
         hipGraphExecNodeSetParams",
    ),
    (
        SetAttribute,
        "cudaFuncSetAttribute cudaKernelSetAttributeForDevice cuFuncSetAttribute hipFuncSetAttribute",
    ),
    (
        NoReturn,
        "abort exit _exit _Exit quick_exit __assert_fail __stack_chk_fail _Unwind_Resume \
         __cxa_throw __cxa_rethrow __cxa_throw_bad_array_new_length __cxa_bad_cast \
         __cxa_call_unexpected _ZSt9terminatev _ZSt16__throw_* _ZSt17__throw_* _ZSt19__throw_* \
         _ZSt20__throw_* _ZSt21__throw_* _ZSt24__throw_* _ZSt25__throw_* _ZSt28__throw_*",
    ),
    (Fill, "memset __memset_chk"),
    (Copy, "memcpy memmove __memcpy_chk __memmove_chk"),
    (
        Writes(&[]),
        "hipDeviceSynchronize hipStreamSynchronize hipGetLastError hipGetErrorString hipFree hipMemset \
         cudaDeviceSynchronize cudaStreamSynchronize cudaEventSynchronize cudaEventRecord \
         cudaGetLastError cudaPeekAtLastError cudaGetErrorString cudaGetErrorName cudaSetDevice \
         cudaFree cudaFreeHost cudaFreeAsync cudaMemset cudaMemsetAsync cudaMemcpyToSymbol \
         cudaMemcpyToSymbolAsync cudaEventDestroy cudaStreamDestroy cudaStreamWaitEvent \
         cudaFuncSetCacheConfig cudaFuncSetSharedMemConfig __cxa_guard_* printf fprintf \
         __printf_chk __fprintf_chk puts fputs putchar putc fputc fwrite fflush fopen fclose \
         perror malloc calloc aligned_alloc free _Znw* _Zna* _Zdl* _Zda* strlen strcmp strncmp \
         memcmp bcmp atoi atol atof getenv rand srand random drand48 clock sqrt sqrtf exp expf \
         log logf log2 log2f pow powf sin sinf cos cosf tanh tanhf ceil ceilf floor floorf round \
         roundf _ZNSt6chrono3_V212steady_clock3nowEv _ZNSt6chrono3_V212system_clock3nowEv \
         _ZNKSt5ctypeIcE13_M_widen_initEv",
    ),
    (
        Writes(&[(0, Fixed(4))]),
        "cudaGetDevice cudaGetDeviceCount hipGetDevice hipDeviceGetAttribute cudaEventElapsedTime \
         cudaOccupancyMaxActiveClusters cudaOccupancyMaxActiveBlocksPerMultiprocessor \
         cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags rand_r frexp frexpf modff",
    ),
    (
        Writes(&[(0, Fixed(8))]),
        "hipMalloc cudaMalloc cudaMallocManaged cudaMallocHost cudaMallocAsync cudaHostAlloc \
         cudaEventCreate cudaEventCreateWithFlags cudaStreamCreate cudaStreamCreateWithFlags \
         cudaStreamCreateWithPriority cudaGetSymbolAddress cudaHostGetDevicePointer \
         cudaOccupancyAvailableDynamicSMemPerBlock posix_memalign time modf",
    ),
    (
        Writes(&[(0, Fixed(8)), (1, Fixed(8))]),
        "cudaMallocPitch cudaMemGetInfo sincos",
    ),
    (Writes(&[(0, Fixed(16)), (1, Fixed(8))]), "gettimeofday"),
    (Writes(&[(0, Fixed(4)), (1, Fixed(4))]), "sincosf"),
    (Attributes, "cudaFuncGetAttributes hipFuncGetAttributes"),
    (DeviceProperties, "cudaGetDeviceProperties"),
    (DeviceAttribute, "cudaDeviceGetAttribute"),
    (Writes(&[(1, Fixed(16))]), "clock_gettime"),
    (
        Writes(&[(1, Fixed(8))]),
        "strtol strtoul strtoll strtoull strtod strtof __isoc23_strto*",
    ),
    (
        Writes(&[(0, Argument(2))]),
        "hipMemcpy hipMemcpyAsync cudaMemcpy cudaMemcpyAsync cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync strncpy",
    ),
    (Writes(&[(0, Argument(1))]), "snprintf __snprintf_chk"),
    (
        Writes(&[(0, Unbounded)]),
        "cudaMemcpy2D cudaMemcpy2DAsync sprintf __sprintf_chk strcpy strcat fread fgets \
         _ZNSo3putEc _ZNSo5flushEv _ZNSolsEi _ZNSolsEj _ZNSolsEl _ZNSolsEm _ZNSolsEf _ZNSolsEd \
         _ZNSo9_M_insert* _ZSt16__ostream_insert* _ZStlsISt11char_traitsIcEERSt13basic_ostream*",
    ),
];

fn names() -> impl Iterator<Item = (&'static [u8], Known)> {
    (TABLE.iter())
        .flat_map(|&(known, names)| names.split(' ').map(move |name| (name.as_bytes(), known)))
}

/// Looks a function up. The forms for per-thread streams and the second versions behave alike.
pub fn known(mut name: &[u8]) -> Option<Known> {
    static EXACT: LazyLock<HashMap<&[u8], Known>> = LazyLock::new(|| names().collect());
    static PREFIXES: LazyLock<Vec<(&[u8], Known)>> = LazyLock::new(|| {
        Vec::from_iter(names().filter_map(|(name, known)| Some((name.strip_suffix(b"*")?, known))))
    });
    for suffix in ["_ptsz", "_ptds", "_spt", "_v2"] {
        name = name.strip_suffix(suffix.as_bytes()).unwrap_or(name);
    }
    let by_prefix = || {
        Some(
            PREFIXES
                .iter()
                .find(|(prefix, _)| name.starts_with(prefix))?
                .1,
        )
    };
    EXACT.get(name).copied().or_else(by_prefix)
}

/// As `known`, for the libraries of CUDA and HIP alone, and quick to refuse any other name.
pub fn known_cuda(name: &[u8]) -> Option<Known> {
    ["cu", "__cuda", "hip", "__hip"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()))
        .then(|| known(name))?
}
