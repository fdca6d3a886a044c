# Makes the target tasuki::nvshmem if NVSHMEM is found, as under NVSHMEM_ROOT. NVIDIA's Python package has neither
# CMake files nor a link without a version.

set(tasuki_nvshmem_hints ${NVSHMEM_ROOT} $ENV{NVSHMEM_ROOT} $ENV{NVSHMEM_HOME})
find_path(NVSHMEM_INCLUDE_DIR nvshmem_host.h HINTS ${tasuki_nvshmem_hints} PATH_SUFFIXES include nvshmem_13)
find_library(NVSHMEM_HOST_LIBRARY NAMES nvshmem_host libnvshmem_host.so.3
  HINTS ${tasuki_nvshmem_hints} PATH_SUFFIXES lib nvshmem/13)
find_library(NVSHMEM_DEVICE_LIBRARY libnvshmem_device.a HINTS ${tasuki_nvshmem_hints} PATH_SUFFIXES lib nvshmem/13)

if(NVSHMEM_INCLUDE_DIR AND NVSHMEM_HOST_LIBRARY AND NVSHMEM_DEVICE_LIBRARY AND NOT TARGET tasuki::nvshmem)
  add_library(tasuki::nvshmem STATIC IMPORTED GLOBAL)
  set_target_properties(tasuki::nvshmem PROPERTIES
    IMPORTED_LOCATION ${NVSHMEM_DEVICE_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${NVSHMEM_INCLUDE_DIR}
    INTERFACE_LINK_LIBRARIES "${NVSHMEM_HOST_LIBRARY};CUDA::cudart_static")
endif()
