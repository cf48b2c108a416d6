// The page_size and page_token of every list.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <vector>

#include "proto/shared/status.h"

namespace torchcts {

struct PageRequest {
  int size = 0;
  int64_t position = 0;
};

template <typename Request>
absl::StatusOr<PageRequest> PageOf(const Request& request) {
  constexpr int kDefaultSize = 100;
  constexpr int kMaxSize = 1000;
  PageRequest page = {request.page_size() == 0 ? kDefaultSize
                                               : std::min(request.page_size(), kMaxSize)};
  if (page.size < 0) return absl::InvalidArgumentError("page_size must not be negative");
  if (!request.page_token().empty() &&
      (!absl::SimpleAtoi(request.page_token(), &page.position) || page.position < 0)) {
    return absl::InvalidArgumentError("the page token is not one that an earlier page gave");
  }
  return page;
}

// One page of a list that is in memory. `field` is the response's list.
template <typename Response, typename Request, typename Item>
absl::StatusOr<Response> Paged(const Request& request, std::vector<Item> items,
                               google::protobuf::RepeatedPtrField<Item>* (Response::*field)()) {
  ASSIGN_OR_RETURN(const PageRequest page, PageOf(request));
  Response response;
  for (int64_t i = page.position; i < std::ssize(items); ++i) {
    if (i - page.position == page.size) {
      response.set_next_page_token(absl::StrCat(i));
      break;
    }
    *(response.*field)()->Add() = std::move(items[i]);
  }
  return response;
}

}  // namespace torchcts
