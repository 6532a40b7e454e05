/* Programs written for Taichi include this name too. */
#include "taichi.h"
