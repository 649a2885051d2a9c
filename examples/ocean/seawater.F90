! The density of each column of water, from a polynomial whose coefficients differ by column.
module seawater
  implicit none
#ifdef REGRESS
  integer, parameter :: terms = 32
#else
  integer, parameter :: terms = 8
#endif
contains
  subroutine warm(columns, step, t)
    integer, value :: columns
    real(8), value :: step
    real(8), intent(inout) :: t(columns)
    integer :: i
    !$acc parallel loop gang vector copy(t)
    do i = 1, columns
      t(i) = t(i) + step
    end do
  end subroutine

  ! 32 workers of 32 threads are a block of 1,024, which launches with at most 64 registers.
  subroutine density(columns, levels, c, t, rho)
    integer, value :: columns, levels
    real(8), intent(in) :: c(terms, columns), t(columns)
    real(8), intent(out) :: rho(columns)
    real(8) :: r, x
    integer :: i, level
    !$acc parallel loop gang worker vector num_workers(32) vector_length(32) private(r, x) copyin(c, t) copyout(rho)
    do i = 1, columns
      x = t(i)
      !$acc loop seq
      do level = 1, levels
        ! The coefficients stay in registers, two each.
        r = c(1, i) + x * (c(2, i) + x * (c(3, i) + x * c(4, i)))
        r = c(5, i) + x * (c(6, i) + x * (c(7, i) + x * (c(8, i) + x * r)))
#ifdef REGRESS
        r = c(9, i) + x * (c(10, i) + x * (c(11, i) + x * (c(12, i) + x * r)))
        r = c(13, i) + x * (c(14, i) + x * (c(15, i) + x * (c(16, i) + x * r)))
        r = c(17, i) + x * (c(18, i) + x * (c(19, i) + x * (c(20, i) + x * r)))
        r = c(21, i) + x * (c(22, i) + x * (c(23, i) + x * (c(24, i) + x * r)))
        r = c(25, i) + x * (c(26, i) + x * (c(27, i) + x * (c(28, i) + x * r)))
        r = c(29, i) + x * (c(30, i) + x * (c(31, i) + x * (c(32, i) + x * r)))
#endif
        x = r
      end do
      rho(i) = x
    end do
  end subroutine
end module
