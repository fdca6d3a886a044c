# Makes the target tasuki::nvshmem if NVSHMEM 3.4 or later is found, as under NVSHMEM_ROOT. NVIDIA's Python package
# has neither CMake files nor a link without a version.

set(tasuki_nvshmem_hints ${NVSHMEM_ROOT} $ENV{NVSHMEM_ROOT} $ENV{NVSHMEM_HOME})
find_path(NVSHMEM_INCLUDE_DIR nvshmem_host.h
  HINTS ${tasuki_nvshmem_hints} PATH_SUFFIXES include nvshmem_${CUDAToolkit_VERSION_MAJOR})
find_library(NVSHMEM_HOST_LIBRARY NAMES nvshmem_host libnvshmem_host.so.3
  HINTS ${tasuki_nvshmem_hints} PATH_SUFFIXES lib nvshmem/${CUDAToolkit_VERSION_MAJOR})
find_library(NVSHMEM_DEVICE_LIBRARY libnvshmem_device.a
  HINTS ${tasuki_nvshmem_hints} PATH_SUFFIXES lib nvshmem/${CUDAToolkit_VERSION_MAJOR})

set(tasuki_nvshmem_version "")
if(EXISTS "${NVSHMEM_INCLUDE_DIR}/non_abi/nvshmem_version.h")
  file(STRINGS "${NVSHMEM_INCLUDE_DIR}/non_abi/nvshmem_version.h" tasuki_nvshmem_version
    REGEX "define NVSHMEM_VENDOR_M(AJ|IN)OR_VERSION")
  string(REGEX REPLACE "[^0-9]*([0-9]+)[^0-9]+([0-9]+).*" "\\1.\\2" tasuki_nvshmem_version "${tasuki_nvshmem_version}")
endif()

if(tasuki_nvshmem_version VERSION_GREATER_EQUAL 3.4 AND NVSHMEM_HOST_LIBRARY AND NVSHMEM_DEVICE_LIBRARY
   AND NOT TARGET tasuki::nvshmem)
  add_library(tasuki::nvshmem STATIC IMPORTED GLOBAL)
  set_target_properties(tasuki::nvshmem PROPERTIES
    IMPORTED_LOCATION ${NVSHMEM_DEVICE_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${NVSHMEM_INCLUDE_DIR}
    INTERFACE_LINK_LIBRARIES "${NVSHMEM_HOST_LIBRARY};CUDA::cudart_static")
endif()
