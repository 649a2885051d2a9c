# REGRESS=1 builds the edit that stops the kernel from launching.
FC = mpif90
FFLAGS = -O2 -fopenacc -foffload=nvptx-none -fPIC -J build $(if $(REGRESS),-DREGRESS)

build/ocean: build/seawater.o build/main.o
	$(FC) $(FFLAGS) -o $@ $^

build/%.o: %.F90
	@mkdir -p build
	$(FC) $(FFLAGS) -c -o $@ $<

build/main.o: build/seawater.o
