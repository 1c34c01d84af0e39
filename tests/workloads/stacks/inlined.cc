// inlined.cc - is busy in a method that is inlined, through another, into a template.
#include "busy.h"

namespace shop
{
struct till {
	__attribute__((always_inline)) void add(long turns)
	{
		count(turns); // Line in add
	}

	__attribute__((always_inline)) void total()
	{
		add(200000); // Line in total
	}
};

template <typename T> SEPARATE void serve(T &t, int)
{
	while (!is_time_up())
		t.total(); // Line in serve
}
} // namespace shop

int main()
{
	shop::till t;

	shop::serve(t, 0); // Line in main
	return 0;
}
