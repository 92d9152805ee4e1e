from django.forms import modelform_factory
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from shop.models import Order, OverCreditLimitError

OrderForm = modelform_factory(Order, fields=["customer", "cents"])


@require_POST
def place_order(request: HttpRequest) -> JsonResponse:
    form = OrderForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    try:
        form.instance.place()
    except OverCreditLimitError:
        return JsonResponse({"error": "over the credit limit"}, status=402)
    return JsonResponse({"id": form.instance.pk}, status=201)


urlpatterns = [path("orders", place_order)]
