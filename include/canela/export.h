#pragma once

#define CANELA_API __attribute__((visibility("default")))
