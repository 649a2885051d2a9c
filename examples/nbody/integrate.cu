#include "nbody.h"

// One step of semi-implicit Euler, a body per thread.
__global__ void integrate(float4* bodies, float3* velocities, const float3* accelerations, int count, float dt) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const float3 a = accelerations[i];
  const float3 v = {velocities[i].x + a.x * dt, velocities[i].y + a.y * dt, velocities[i].z + a.z * dt};
  velocities[i] = v;
  bodies[i].x += v.x * dt;
  bodies[i].y += v.y * dt;
  bodies[i].z += v.z * dt;
}

void launch_integrate(float4* bodies, float3* velocities, const float3* accelerations, int count, float dt) {
  integrate<<<(count + 255) / 256, 256>>>(bodies, velocities, accelerations, count, dt);
}
