# An ordinary CUDA build: nothing here knows about regguard.
# `make -B REGRESS=1` unrolls a loop further, and `accelerate` then has too many registers to launch.
NVCC ?= nvcc
ARCH ?= sm_80
NVCCFLAGS = -O3 -arch=$(ARCH) $(if $(REGRESS),-DREGRESS)

build/libnbody.a: build/forces.o build/integrate.o
	$(AR) rcs $@ $^

build/%.o: %.cu nbody.h
	@mkdir -p build
	$(NVCC) $(NVCCFLAGS) -c $< -o $@

clean:
	rm -rf build

.PHONY: clean
