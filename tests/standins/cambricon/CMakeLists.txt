# Lays out a stand-in for a Neuware installation in NEUWARE_ROOT: headers typed from the vendor's
# documents, and libraries that compute on the CPU.
cmake_minimum_required(VERSION 3.22)
project(CambriconStandin LANGUAGES CXX)

include(../core/sdk.cmake)
set(NEUWARE_ROOT ${PROJECT_BINARY_DIR}/neuware)
standin_lay_out_sdk(${NEUWARE_ROOT})
